// Fetching one range for a slot, from whichever of its stores answers. Backends and the prefetch
// worker both do it, holding no lightweight lock while they wait.
#pragma once

#include "segment/remote/store_choice.h"

namespace snowflake
{

// All that a fetch needs, as plain data, since the prefetch worker cannot read the catalogs.
struct FetchOrder {
    SlotKey key;
    int index_in_first_block;
    uint32 generation;
    int64 least;    // the range must have this many values
    int64 max_size; // and need not have more than this
    int64 max_value;
    Attachment attachment;

    // Set and get the index of the slot to fill. A prefetch worker of release 1.0 can take this
    // order, and knows only the first block of slots. So an order for another block holds the
    // slot's index in `key`. That matches no slot's key, and the old worker drops the order as
    // stale.
    void aim_at(Oid relid, int index);
    int index() const;

    // An order with a mark holds its index in `key` too, so a worker of release 1.0 drops it.
    enum Mark {
        handed_over = 1, // by a backend that was cancelled, or that found a store down
        dated = 2,       // max_value ends a period, which a whole stripe could use up
    };
    void add_mark(Mark mark);
    bool has_mark(Mark mark) const;

    // Locks the slot for writing. Returns null, with no lock held, if the slot has started over or
    // been evicted since the order was made.
    SegmentSlot *lock_slot() const;
};

struct FetchFailure {
    RangeStatus status;  // the most serious among the stores; ok if one of them gave a range
    const char *details; // a line for each store that failed
    const char *hint;
    int64 reached; // the highest value that has been taken from a store that is exhausted
};

// Fetches a range and adds it to the order's slot. If no store gives a backend its range, the
// caller must raise the failure that is returned. Other failures are logged here. The prefetch
// worker has no database, and passes InvalidOid as `relid`. The caller must call
// deadline.rethrow().
FetchFailure fetch_into_slot(const FetchOrder &order, Oid relid, LatchDeadline &deadline);

} // namespace snowflake
