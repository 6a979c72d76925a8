// Following a sequence that replication brings from another server, and only ever forward.
#pragma once

#include "bind/snowflake_sequence.h"

namespace snowflake
{

// Whether one of our generators draws from the sequence. An unbound segment sequence has a page
// like a native one's, and is known only by its use.
bool is_generated(Oid relid);

// Moves a sequence that counts past the published position, unless it is past already. It moves in
// whole steps, which keep it apart from a publisher with another offset. A value beyond its limits
// is that server's share, and moves nothing.
void pass_segment(const OpenSequence &sequence, Position published);

} // namespace snowflake
