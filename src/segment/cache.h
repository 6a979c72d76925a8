// The shared cache of segment sequences, with a slot for each.
#pragma once

#include "core/margin.h"
#include "pg/shared_memory.h"
#include "segment/periods.h"
#include "sequence/slot_table.h"

namespace snowflake
{

struct SegmentSettings {
    int max_range = 1000000;
    int cache_size_mb = 64;
    int margin = 1000000;
};

extern SegmentSettings segment_settings;

void define_segment_settings();

// What is known about the stores of an attached sequence.
struct RemoteState {
    enum class Prefetch : uint8 { idle, ordered, running };

    int64 floor = 0;                          // no range may include this value or a lower one
    std::array<int64, max_stores> received{}; // the highest value from each store
    Uptime retry_at{};                        // when a fault of the stores stops delaying a retry
    uint8 without_record = 0;                 // a bit for each store whose record is wrong or lost
    Prefetch prefetch = Prefetch::idle;
    bool all_failed = false;  // in the last fetch
    bool is_primed = false;   // `floor` and `received` have been taken from the page
    bool is_on_track = false; // no value above highest() has ever come to this database
    bool has_gap = false;     // a store has given values to another, or a range was lost

    bool lacks_record(int store) const { return (without_record >> store & 1) != 0; }

    // The next range must lie above this, whichever store gives it.
    int64 highest() const
    {
        return std::max(floor, *std::max_element(received.begin(), received.end()));
    }
};

// The header's lock guards everything but claims through a Slice.
struct CacheSlot {
    RangeBuffer ranges;
    SlotHeader header;
    SequenceState seen{}; // the ranges hold only while the page is exactly this
    Uptime refilled_at{};
    int64 refills = 0;
    int64 stalls = 0;      // times that a caller found the cache empty
    int32 range_size = 0;  // 0 before the first range
    uint32 generation = 0; // when it changes, a fetch under way must discard its range
    RemoteState remote;

    // These are for a local sequence, and outlast changes to its page. See margin.cpp.
    StandbyCopies copies;
    int64 skipped_in = 0; // the period of the last skip

    // Drops the cache, because someone else has changed the page to `state`.
    void start_over(const SequenceState &state)
    {
        Assert(header.is_locked_to_write());
        ranges.clear();
        seen = state;
        range_size = 0;
        remote = {};
        ++generation;
    }

    void forget()
    {
        start_over({});
        refills = stalls = skipped_in = 0;
        copies = {};
    }
};

using SequenceCache = SlotTable<CacheSlot, 4096>;
extern Shared<SequenceCache> sequence_cache;

// The manual gives both of these sizes.
static_assert(SequenceCache::bytes_of(1) < 2000000 && SequenceCache::bytes_of(6) < 64000000);

// What one call asks of the cache: `count` consecutive values of a cacheable sequence.
struct CacheRequest {
    const OpenSequence &sequence;
    const Periods *periods; // null unless they are dated serials
    int64 count;            // 0 only to look at the slot
    int &slot_index;        // where this backend last found the sequence's slot

    // Locks the page for writing. Raises an error if it is for another kind of request.
    SequenceState lock(SequencePage &page) const;
};

struct CacheClaim {
    RangeBuffer::Claim values;
    SlotHeader *slot;

    // While the page is unchanged, the backend may go on with its slice without locking the slot.
    PageWatch page;
};

// A sequence's slot and page, both locked. The constructor empties the slot if someone else has
// changed the page.
struct LockedSlot {
    explicit LockedSlot(const CacheRequest &request);

    // For a dated serial: gives up the cached values of earlier periods.
    void drop_past_periods(const Periods &periods);

    // Takes the values, if the slot has them.
    std::optional<CacheClaim> claim(int64 count);

    void release()
    {
        page.release();
        slot.header.unlock();
    }

    SequencePage page;
    CacheSlot &slot;
};

// Serves the requests for an attached sequence, whose ranges come from remote stores.
extern CacheClaim (*remote_claim_hook)(const CacheRequest &request);

} // namespace snowflake
