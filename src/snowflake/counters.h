// The server's tick counters, one for each way of placing bits.
//
// Any role can make up layouts without end, so counters are evicted. A backend pins those it
// uses, and presets are pinned for good. There is always a slot for one pin of each backend, so
// nobody is ever refused.
#pragma once

#include "core/chunk.h"
#include "core/tick_counter.h"
#include "pg/clock.h"
#include "pg/shared_memory.h"
#include "sequence/call_site.h"
#include "snowflake/worker_id.h"

namespace snowflake
{

struct CounterSlot {
    CounterSlot(const Layout &first_layout, UnixTime evicted_time, Uptime now)
        : counter(now), floor(evicted_time), layout(first_layout)
    {
    }

    // When the tick of the last ID starts.
    UnixTime position() const { return counter.last_tick_start(layout).value_or(distant_past); }

    TickCounter counter;

    // An evicted counter for these bits may have got this far. Only a rewind changes it, and a
    // reader that misses the change merely starts later than it could.
    std::atomic<UnixTime> floor;

    // The settings under which a worker id of a database last ended the tick. It is stored after
    // that, and sequentially consistent, so whoever reads it finds the tick ended.
    std::atomic<Publication::Edition> shared_under{0};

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

    // Pins the layout's counter. Returns null if the unpinned slots must be kept free for backends
    // that hold no pin. So it never refuses such a backend, or a preset, which is pinned already.
    CounterSlot *pin(const Layout &layout, bool holds_no_pin);

    void unpin(CounterSlot &slot);

    void rewind(UnixTime limit, UnixTime now);

    // The latest tick of any counter that has been evicted.
    UnixTime evicted_time() { return read_locked(lock_, evicted_time_); }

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
    CounterSlot &find_or_add(const Layout &layout);
    CounterSlot *evict();

    LWLock lock_{};
    int count_ = 0;
    uint64 turn_ = 0;
    UnixTime evicted_time_ = distant_past;
};

extern Shared<CounterTable> counter_table;

// Counts the signals of a timer, which runs while this backend may hold a chunk of several IDs. To
// read a clock for each ID instead would take longer than all the rest.
inline volatile sig_atomic_t chunk_expiries;
constexpr Millis chunk_lifetime{5};

// What one backend keeps for each counter that it draws from, so that a statement can alternate
// between counters at no cost. Layouts that share a counter share this too, because with separate
// chunks their IDs would come out of order. A switch between such layouts drops the chunk.
struct LocalCounter {
    bool has_ready_id() const
    {
        return likely(chunk.count != 0) && likely(expiries == chunk_expiries) &&
               likely(grant.is_current());
    }

    // Makes the chunk of what the shared counter has granted.
    void keep(const Draw &draw);

    // Moves IDs that were just taken from the shared counter from `rest_of_tick` to the chunk.
    void fill_chunk(int64 count)
    {
        chunk = rest_of_tick.split_off(count);
        streak += count;
    }

    // Sets `expiries`, and returns how many IDs the next chunk should have.
    int64 plan_chunk();

    Stamp checked; // the chunk is for a statement that trusts this
    Layout layout;
    Chunk chunk;
    sig_atomic_t expiries; // the chunk has expired once chunk_expiries differs
    int64 streak;          // IDs that the statement has taken; each expiry cuts it down
    CounterSlot *slot;     // pinned; null while this is unused
    WorkerGrant grant;

    // What lets a draw go on from the last one.
    std::optional<UnixTime> drawn_at; // none if the grant or the ceiling has been replaced since
    int64 last_counted;               // the ID that it left in the shared counter
    Chunk rest_of_tick;               // which nobody had taken then
};

// The result's `layout` may be another that shares the counter. Any later call can give the result
// to another counter, and then clears its stamp.
LocalCounter &local_counter(const Layout &layout);

void distrust_local_counters();

// Clears every drawn_at.
void forget_last_draws();

} // namespace snowflake
