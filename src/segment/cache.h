// Taking values of a sequence from the shared cache, and keeping that cache filled.
//
// A refill happens under the slot's and the page's lock, and only writes a WAL record. Waiting
// for that record is left to each caller, afterwards.
#pragma once

#include "segment/cache_slot.h"
#include "segment/open_sequence.h"

namespace snowflake
{

// A sequence's slot and page, both locked. The constructor empties the slot if someone else has
// changed the page.
struct LockedSegment {
    LockedSegment(const OpenSequence &sequence, SlotHint &hint);
    void release();

    // For a dated serial: gives up the cached values of earlier periods.
    void drop_past_periods(const Periods &periods);

    SequencePage page;
    SegmentSlot &slot;
    SlotHint &hint;
};

// Takes `count` consecutive values of a cacheable sequence that is not attached.
RangeBuffer::Claim claim_local(const OpenSequence &sequence, SlotHint &hint, int64 count);

struct UncachedClaim {
    int64 first;
    XLogRecPtr lsn; // of the record that covers the values; invalid if the sequence is not logged
};

// Takes `count` consecutive values straight from the page.
UncachedClaim claim_uncached(const OpenSequence &sequence, int64 count);

// At most how many values the sequence can still give.
int64 values_left(const OpenSequence &sequence, SlotHint &hint);

} // namespace snowflake
