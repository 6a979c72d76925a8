#include "snowflake/counter_table.h"

#include "server/system_clock.h"

extern "C" {
#include "storage/ipc.h"
}

namespace snowflake
{

Shared<CounterTable> counter_table{
    [] { return sizeof(CounterTable) + CounterTable::capacity() * sizeof(CounterSlot); }};

namespace
{

CounterSlot *pinned;

} // namespace

int CounterTable::capacity()
{
    return static_cast<int>(presets.size()) + 256 + MaxBackends;
}

CounterTable::CounterTable(int tranche)
{
    LWLockInitialize(&lock_, tranche);
    for (const Preset &preset : presets)
        find_or_add(preset.layout).pins = 1;
}

CounterSlot &CounterTable::pin(const Layout &layout)
{
    if (pinned == nullptr)
        before_shmem_exit(unpin_at_exit, PointerGetDatum(this));
    else if (pinned->layout.places_bits_like(layout))
        return *pinned;

    LWLockAcquire(&lock_, LW_EXCLUSIVE);
    if (pinned != nullptr) {
        Assert(pinned->pins > 0);
        --pinned->pins;
    }
    pinned = &find_or_add(layout);
    ++pinned->pins;
    if (pinned->pinned_at == 0)
        pinned->layout = layout;
    pinned->pinned_at = ++turn_;
    LWLockRelease(&lock_);
    return *pinned;
}

void CounterTable::unpin_at_exit(int /*code*/, Datum table)
{
    // A FATAL error can strike while the table's lock is held.
    LWLockReleaseAll();
    LWLock *lock = &reinterpret_cast<CounterTable *>(DatumGetPointer(table))->lock_;
    LWLockAcquire(lock, LW_EXCLUSIVE);
    --pinned->pins;
    pinned = nullptr;
    LWLockRelease(lock);
}

void CounterTable::rewind(UnixTime limit, UnixTime now)
{
    LWLockAcquire(&lock_, LW_EXCLUSIVE);
    evicted_time_ = std::min(evicted_time_, limit);
    std::for_each(slots(), slots() + count_, [&](CounterSlot &slot) {
        lower_to(slot.floor, limit);
        slot.counter.rewind(slot.layout, limit, now);
    });
    LWLockRelease(&lock_);
}

CounterSlot &CounterTable::find_or_add(const Layout &layout)
{
    CounterSlot *end = slots() + count_;
    CounterSlot *slot = std::find_if(slots(), end, [&](const CounterSlot &candidate) {
        return candidate.layout.places_bits_like(layout);
    });
    if (slot != end)
        return *slot;

    if (count_ < capacity())
        ++count_;
    else
        slot = evict();
    return *new (slot) CounterSlot(layout, evicted_time_, uptime());
}

CounterSlot *CounterTable::evict()
{
    Assert(LWLockHeldByMeInMode(&lock_, LW_EXCLUSIVE));
    CounterSlot *victim =
        std::min_element(slots(), slots() + count_, [](const CounterSlot &a, const CounterSlot &b) {
            return std::pair{a.pins, a.pinned_at} < std::pair{b.pins, b.pinned_at};
        });
    Assert(victim->pins == 0);
    evicted_time_ = std::max(
        evicted_time_, victim->counter.last_tick_start(victim->layout).value_or(distant_past));
    return victim;
}

} // namespace snowflake
