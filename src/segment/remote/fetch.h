// Fetching one range for a slot, from whichever of its stores answers: which to ask, in what order,
// and for how long to go on. Backends and the prefetch worker both do it, holding no lightweight
// lock while they wait.
#pragma once

#include "segment/cache.h"
#include "segment/remote/attachment.h"
#include "segment/remote/connections.h"

namespace snowflake
{

// All that a fetch needs, as plain data, since the prefetch worker cannot read the catalogs.
struct FetchOrder {
    int slot_index;
    uint32 generation;
    int64 least;    // the range must have this many values
    int64 max_size; // and need not have more than this
    int64 max_value;
    bool is_dated;       // max_value ends a period, which a whole stripe could use up
    bool is_handed_over; // by a backend that was cancelled, or that found a store down
    Attachment attachment;

    // Locks the slot for writing. Returns null, with no lock held, if the slot has started over or
    // been evicted since the order was made.
    CacheSlot *lock_slot() const;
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
