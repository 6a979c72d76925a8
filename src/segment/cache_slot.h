// The shared cache of one sequence.
#pragma once

#include "core/range_buffer.h"
#include "core/stripes.h"
#include "sequence/sequence_page.h"
#include "sequence/slot_header.h"

namespace snowflake
{

// What is known about the stores of an attached sequence.
struct RemoteState {
    enum class Prefetch : uint8 { idle, ordered, running };

    int64 floor = 0;                          // no range may include this value or a lower one
    std::array<int64, max_stores> received{}; // the highest value from each store
    Uptime retry_at{};                        // when a fault of the stores stops delaying a retry
    uint8 without_record = 0;                 // a bit for each store whose record is wrong or lost
    uint8 next_store = 0;                     // only for processes of release 1.0
    Prefetch prefetch = Prefetch::idle;
    bool all_failed = false; // in the last fetch
    bool is_primed = false;  // `floor` and `received` have been taken from the page

    bool lacks_record(int store) const { return (without_record >> store & 1) != 0; }

    // The next range must lie above this, whichever store gives it.
    int64 highest() const
    {
        return std::max(floor, *std::max_element(received.begin(), received.end()));
    }
};

// The header's lock guards everything but claims through a Slice.
struct SegmentSlot {
    RangeBuffer ranges;
    SlotHeader header;
    SequenceState seen{}; // the ranges hold only while the page is exactly this
    Uptime refilled_at{};
    int64 refills = 0;
    int64 stalls = 0;      // times that a caller found the cache empty
    int32 range_size = 0;  // 0 before the first range
    uint32 generation = 0; // when it changes, a fetch under way must discard its range
    RemoteState remote;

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
        refills = stalls = 0;
    }
};

// What one backend saw when it last had a sequence's slot locked.
struct SlotHint {
    int index = 0;
    SlotHeader *header = nullptr;

    // While the page is unchanged, the backend may go on with its slice without locking the slot.
    PageWatch page;
};

} // namespace snowflake
