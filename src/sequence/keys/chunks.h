// What keys must know of TimescaleDB. Its *hypertable* keeps its rows in *chunks*: children that it
// makes as rows arrive, each with a check on its range and a copy of the defaults and foreign keys.
// So a chunk limits no key and is no table of the application's, and searches leave it out.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

bool is_hypertable(Oid table);

// Also true of TimescaleDB's other storage, such as that of compressed rows.
bool is_chunk(Oid table);

// The remedy, if a hypertable is divided by ranges of this column that are so short that IDs up to
// `last_id` would make more than 10^8 chunks: one in 20 seconds, in the default layout. Else null.
const char *remedy_for_short_chunks(Oid table, const char *column, int64 last_id);

} // namespace snowflake
