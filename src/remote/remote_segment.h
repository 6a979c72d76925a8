// Taking values of an attached sequence, whose ranges come from remote stores.
//
// The stores' records are what keeps values unique. The local page is still raised over every
// range before it is used. That lets a detached or restored sequence go on above its values, and
// shows after a restart whether a store has gone back.
#pragma once

#include "core/range_buffer.h"
#include "segments/sequence.h"

namespace snowflake
{

// `function` is any of the extension's.
RangeBuffer::Claim claim_remote(const Sequence &sequence, Oid function, int &slot_hint,
                                int64 count);

} // namespace snowflake
