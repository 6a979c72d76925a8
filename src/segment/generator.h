// Drawing from a segment sequence in one backend.
#pragma once

#include "segment/periods.h"
#include "sequence/session.h"

namespace snowflake
{

// The fast path, for a site that has one. It sets the cursor's last_value if it returns true.
inline bool take_ready_value(SegmentCursor &cursor)
{
    if (cursor.chunk.count != 0) {
        cursor.last_value = cursor.chunk.pop();
        return true;
    }
    if (unlikely(cursor.contended != 0) || unlikely(!cursor.slice.claim_at(cursor.position)))
        return false;
    ++cursor.position;
    cursor.last_value += cursor.slice.step;
    return true;
}

// Given `periods`, this draws a dated serial, and so do the calls of the fast path that follow.
int64 next_value(CallSite &site, SessionSequence &sequence, const Periods *periods = nullptr);

// Takes every value after `own`, which this backend has taken, up to `last`, if they are the next
// ones in the cache of an attached sequence.
bool take_cached_block(const OpenSequence &sequence, SegmentCursor &cursor, int64 own, int64 last);

} // namespace snowflake
