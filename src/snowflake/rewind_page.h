// The page on which the spans that a rewind has left behind reach the standbys.
//
// It must serve every database, under any release's catalog, and outlast the rollback of the insert
// that set a rewind off. No catalog does that. So it is the only page of a file in the global
// tablespace, which the first rewind creates. WAL replay, base backups, pg_rewind and checksums
// treat it like any relation's.
#pragma once

#include "core/spans.h"
#include "pg/compat.h"

namespace snowflake
{

// The caller keeps writers out.
UsedSpans read_rewind_page();

// Returns once the WAL record is flushed here. The caller keeps all others out.
void write_rewind_page(const UsedSpans &spans);

} // namespace snowflake
