// Fetching one range for a slot, from whichever of its stores answers. Backends and the prefetch
// worker both do it, holding no lightweight lock while they wait.
#pragma once

#include "remote/store_choice.h"

namespace snowflake
{

struct FetchOrder {
    SlotKey key;
    int index_in_first_block;
    uint32 generation;
    int64 least;    // the range must have this many values
    int64 max_size; // and need not have more than this
    int64 max_value;
    Attachment attachment;

    // A prefetch worker of release 1.0 can take this order, and knows only the first block. So an
    // order for another block has its index in place of a key, and that worker finds it stale.
    void aim_at(Oid relid, int index);
    int index() const;

    // A worker of release 1.0 finds an order with a mark stale in the same way.
    enum Mark {
        handed_over = 1, // by a backend that was cancelled, or that found a store down
        dated = 2,       // max_value ends a period, of which one stripe may be too great a share
    };
    void add_mark(Mark mark);
    bool has_mark(Mark mark) const;

    // Null if the slot has started over or been evicted since the order was made.
    SegmentSlot *lock_slot() const;
};

struct FetchFailure {
    RangeStatus status;  // the most serious among the stores; ok if one of them gave a range
    const char *details; // a line for each store that failed
    const char *hint;
    int64 reached; // the highest value that has been taken from a store that is exhausted
};

// A failure is logged, unless it is the caller's to raise: that is when no store gave a backend its
// range. The worker has no database, and so gives no `relid`. The caller rethrows from `deadline`.
FetchFailure fetch_into_slot(const FetchOrder &order, Oid relid, LatchDeadline &deadline);

} // namespace snowflake
