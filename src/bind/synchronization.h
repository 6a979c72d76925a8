// Following a sequence that replication brings from another server, and only ever forward.
#pragma once

#include "bind/snowflake_sequence.h"

namespace snowflake
{

// Whether one of our generators draws from the sequence. An unbound segment sequence has a page
// like a native one's, and is known only by its use.
bool is_generated(Oid relid);

// Whole steps keep the sequence apart from a publisher with another offset. A value beyond the
// sequence's limits is that server's share.
void pass_segment(const OpenSequence &sequence, Position published);

} // namespace snowflake
