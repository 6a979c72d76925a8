// Taking values of a sequence from the shared cache, and keeping that cache filled.
//
// A refill happens under the slot's and the page's lock, and only writes a WAL record. Waiting
// for that record is left to each caller, afterwards.
#pragma once

#include "segments/cache_slot.h"
#include "segments/open_sequence.h"

namespace snowflake
{

// A sequence's slot and page, both locked. The slot holds nothing that the page contradicts.
struct LockedSegment {
    LockedSegment(const OpenSequence &sequence, int &slot_hint);
    void release();

    SequencePage page;
    SegmentSlot &slot;
};

// Takes `count` consecutive values of a cacheable sequence that is not attached.
RangeBuffer::Claim claim_local(const OpenSequence &sequence, int &slot_hint, int64 count);

// Takes `count` consecutive values straight from the page, and returns the first once it is
// durable.
int64 claim_uncached(const OpenSequence &sequence, int64 count);

// At most how many values the sequence can still give.
int64 values_left(const OpenSequence &sequence, int &slot_hint);

} // namespace snowflake
