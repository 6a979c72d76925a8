#include "snowflake/counters.h"

namespace snowflake
{
namespace
{

std::array<LocalCounter, 8> local_counters;
size_t opened; // how many times one of them has been given to a counter

void close_counter(LocalCounter &local)
{
    if (local.slot != nullptr)
        counter_table->unpin(*local.slot);
    distrust(local.checked);
    local = {};
}

void close_at_exit(int /*code*/, Datum /*argument*/)
{
    // A FATAL error can strike while the table's lock is held.
    LWLockReleaseAll();
    std::for_each(local_counters.begin(), local_counters.end(), close_counter);
}

pg_noinline LocalCounter &open_counter(const Layout &layout)
{
    if (opened == 0)
        before_shmem_exit(close_at_exit, 0);
    LocalCounter &local = local_counters[opened++ % local_counters.size()];
    close_counter(local);

    CounterSlot *slot = counter_table->pin(layout, false);
    if (slot == nullptr) {
        std::for_each(local_counters.begin(), local_counters.end(), close_counter);
        slot = counter_table->pin(layout, true);
    }
    local.slot = slot;
    local.layout = layout;
    return local;
}

volatile sig_atomic_t is_timer_running;

void expire_chunks(SIGNAL_ARGS)
{
    chunk_expiries = chunk_expiries + 1;
    is_timer_running = 0;
}

// Makes all chunks expire within chunk_lifetime, and returns whether it could. One of PostgreSQL's
// timeouts would not serve, because a clock that is set back puts those off. PostgreSQL has no use
// for this signal.
bool start_chunk_timer()
{
    static std::optional<timer_t> timer;
    if (unlikely(!timer)) {
        sigevent event{};
        event.sigev_notify = SIGEV_SIGNAL;
        event.sigev_signo = SIGVTALRM;
        timer_t created{};
        if (timer_create(CLOCK_MONOTONIC, &event, &created) != 0)
            return false;
        pqsignal(SIGVTALRM, expire_chunks);
        timer = created;
    }
    if (is_timer_running == 0) {
        is_timer_running = 1;
        constexpr itimerspec once{{}, {0, std::chrono::nanoseconds{chunk_lifetime}.count()}};
        timer_settime(*timer, 0, &once, nullptr);
    }
    return true;
}

} // namespace

Shared<CounterTable> counter_table{"counters", [] {
                                       return sizeof(CounterTable) +
                                              CounterTable::capacity() * sizeof(CounterSlot);
                                   }};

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

CounterSlot *CounterTable::pin(const Layout &layout, bool holds_no_pin)
{
    const bool is_preset = std::any_of(presets.begin(), presets.end(), [&](const Preset &preset) {
        return preset.layout.places_bits_like(layout);
    });

    LWLockAcquire(&lock_, LW_EXCLUSIVE);
    const auto pinned = std::count_if(slots(), slots() + count_,
                                      [](const CounterSlot &slot) { return slot.pins > 0; });
    CounterSlot *slot = nullptr;
    if (holds_no_pin || is_preset || pinned < capacity() - MaxBackends) {
        slot = &find_or_add(layout);
        ++slot->pins;
        if (slot->pinned_at == 0)
            slot->layout = layout;
        slot->pinned_at = ++turn_;
    }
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
    evicted_time_ = std::max(evicted_time_, victim->position());
    return victim;
}

void LocalCounter::keep(const Draw &draw)
{
    const Chunk &granted = draw.ids;
    last_counted = draw.last_id;
    rest_of_tick = {layout.with_worker(granted.next, grant.worker), granted.step,
                    layout.max_sequence() - layout.decode(granted.next).sequence + 1};
    fill_chunk(granted.count);
}

int64 LocalCounter::plan_chunk()
{
    constexpr int64 least_streak = 256; // a shorter one would not pay for the timer's signal

    // A statement that is still busy keeps its large chunks, and one that is not soon loses them.
    if (const sig_atomic_t now = chunk_expiries; std::exchange(expiries, now) != now)
        streak /= 8;
    return streak >= least_streak && start_chunk_timer() ? chunk_size(streak - least_streak) : 1;
}

LocalCounter &local_counter(const Layout &layout)
{
    for (LocalCounter &local : local_counters) {
        if (local.slot != nullptr && local.layout.places_bits_like(layout))
            return local;
    }
    return open_counter(layout);
}

void distrust_local_counters()
{
    for (LocalCounter &local : local_counters)
        distrust(local.checked);
}

void forget_last_draws()
{
    for (LocalCounter &local : local_counters)
        local.drawn_at.reset();
}

} // namespace snowflake
