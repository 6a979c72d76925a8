#include "snowflake/counter_table.h"

#include "pg/system_clock.h"

namespace snowflake
{

Shared<CounterTable> counter_table{
    [] { return sizeof(CounterTable) + CounterTable::capacity() * sizeof(CounterSlot); }};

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
    LWLockAcquire(&lock_, LW_EXCLUSIVE);
    CounterSlot &slot = add_pin(layout);
    LWLockRelease(&lock_);
    return slot;
}

CounterSlot *CounterTable::pin_if_not_crowded(const Layout &layout)
{
    const bool is_preset = std::any_of(presets.begin(), presets.end(), [&](const Preset &preset) {
        return preset.layout.places_bits_like(layout);
    });

    LWLockAcquire(&lock_, LW_EXCLUSIVE);
    const auto pinned = std::count_if(slots(), slots() + count_,
                                      [](const CounterSlot &slot) { return slot.pins > 0; });
    CounterSlot *slot = is_preset || pinned < capacity() - MaxBackends ? &add_pin(layout) : nullptr;
    LWLockRelease(&lock_);
    return slot;
}

void CounterTable::unpin(CounterSlot &slot)
{
    LWLockAcquire(&lock_, LW_EXCLUSIVE);
    Assert(slot.pins > 0);
    --slot.pins;
    LWLockRelease(&lock_);
}

CounterSlot &CounterTable::add_pin(const Layout &layout)
{
    CounterSlot &slot = find_or_add(layout);
    ++slot.pins;
    if (slot.pinned_at == 0)
        slot.layout = layout;
    slot.pinned_at = ++turn_;
    return slot;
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

UnixTime CounterTable::evicted_time()
{
    LWLockAcquire(&lock_, LW_SHARED);
    const UnixTime time = evicted_time_;
    LWLockRelease(&lock_);
    return time;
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
