// The server's tick counters, one for each way of placing bits.
//
// Any role can make up layouts without end, so counters are evicted. A backend pins those it
// uses, and presets are pinned for good. There is always a slot for one pin of each backend, so
// nobody is ever refused.
#pragma once

#include "core/tick_counter.h"
#include "pg/compat.h"
#include "pg/shared_memory.h"

extern "C" {
#include "storage/lwlock.h"
}

namespace snowflake
{

struct CounterSlot {
    CounterSlot(const Layout &first_layout, UnixTime evicted_time, Uptime now)
        : counter(now), floor(evicted_time), layout(first_layout)
    {
    }

    TickCounter counter;

    // An evicted counter for these bits may have got this far. Only a rewind changes it, and a
    // reader that misses the change merely starts later than it could.
    std::atomic<UnixTime> floor;

    // These change under the table's lock.
    Layout layout;        // the spelling by which it was first used
    uint64 pinned_at = 0; // the table's turn_ at the last pin; 0 if never
    int pins = 0;

    // For monitoring and logging only, so their order does not matter.
    std::atomic<bool> clock_is_behind{false};
    std::atomic<int64> waits{0};
    std::atomic<int64> regressions{0};
    std::atomic<Uptime> next_regression_warning{};
    std::atomic<Uptime> next_expiry_warning{};
};

// In shared memory this object is followed by its capacity() slots.
class alignas(cache_line) CounterTable
{
public:
    static int capacity();

    explicit CounterTable(int tranche);

    // Pins the layout's counter. This always succeeds, but is only for a backend that holds no pin.
    CounterSlot &pin(const Layout &layout);

    // The same for any backend. Returns null if the unpinned slots must be kept free for pin(). A
    // preset is never refused, since its slot is pinned already.
    CounterSlot *pin_if_not_crowded(const Layout &layout);

    void unpin(CounterSlot &slot);

    void rewind(UnixTime limit, UnixTime now);

    // The latest tick of any counter that has been evicted.
    UnixTime evicted_time();

    // Calls visit(slot) for every counter, under the table's lock.
    template <typename Visit>
    void for_each(Visit visit)
    {
        LWLockAcquire(&lock_, LW_SHARED);
        std::for_each(slots(), slots() + count_, visit);
        LWLockRelease(&lock_);
    }

private:
    CounterSlot *slots() { return reinterpret_cast<CounterSlot *>(this + 1); }
    CounterSlot &add_pin(const Layout &layout);
    CounterSlot &find_or_add(const Layout &layout);
    CounterSlot *evict();

    LWLock lock_{};
    int count_ = 0;
    uint64 turn_ = 0;
    UnixTime evicted_time_ = distant_past;
};

extern Shared<CounterTable> counter_table;

} // namespace snowflake
