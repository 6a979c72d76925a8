// The counter behind one layout, shared by every process of a server, and how far ahead of it a
// ceiling is kept.
//
// The counter's state is the last ID issued. A caller works out the next one, checks it against
// every limit, and only then swaps it in, so a request that is refused changes nothing.
//
// A ceiling is a durable time. No ID has a tick that starts after it, and after a restart IDs begin
// with the first tick that does. So its distance from the clock is the lead after a restart.
#pragma once

#include <algorithm>
#include <atomic>
#include <optional>

#include "core/atomics.h"
#include "core/chunk.h"
#include "core/clock.h"
#include "core/layout.h"

namespace snowflake
{

constexpr Millis ceiling_lead{3000};
constexpr Millis ceiling_low_lead{2000};
constexpr Millis ceiling_max_slack{250};

// How far the ceiling is put above IDs that are already ahead of the clock. The slack never exceeds
// the time since the ceiling was loaded, so a restart adds no more to the lead than the passing
// time has taken from it.
constexpr Millis ceiling_slack(Millis since_load)
{
    return std::min(since_load, ceiling_max_slack);
}

constexpr UnixTime ceiling_target(UnixTime now, UnixTime tick_start, Millis slack)
{
    return std::max(now + ceiling_lead, tick_start + slack);
}

// Whether to raise the ceiling now, so that it is durable by the time it is needed.
constexpr bool ceiling_is_low(UnixTime ceiling, UnixTime now, UnixTime tick_start, Millis slack)
{
    return ceiling < std::max(now + ceiling_low_lead, tick_start + slack / 2);
}

// The furthest that borrowed time and restarts take IDs ahead of the clock.
constexpr Millis ordinary_lead(Millis max_drift)
{
    return std::max(max_drift, ceiling_lead);
}

// The furthest that a ceiling gets ahead of a clock that never goes back.
constexpr Millis ceiling_max_lead(Millis max_drift, Millis failover_lead)
{
    return std::max(max_drift, failover_lead) + ceiling_lead;
}

struct DrawRequest {
    int64_t worker;
    int64_t count;        // at most this many, and all in one tick
    UnixTime floor;       // ticks that start at or before this may have been used elsewhere
    UnixTime limit;       // ticks that start after this are not yet the caller's to use
    UnixTime clock_floor; // a clock that reads less than this has gone back
    Millis max_drift;
    bool tolerate_regression;
    Uptime floor_since{}; // when the floor was learnt
    int64_t least = 1;    // at least this many; no more than `count`, or than a tick holds
};

struct Draw {
    enum class Status {
        granted,
        wait,         // the tick is used up and no more time may be borrowed yet
        beyond_limit, // get the limit raised to tick_start, and try again
        clock_behind,
        before_epoch,
        exhausted,
    };

    Status status;
    Chunk ids;           // if granted; with shard 0
    int64_t last_id;     // if granted; what the counter now holds
    UnixTime tick_start; // if granted or beyond_limit
    UnixTime now;
    Millis regression; // how far the clock is behind a reading that it gave before
    Millis pause;      // if wait
};

class alignas(cache_line) TickCounter
{
public:
    explicit TickCounter(Uptime created) : paced_at_(created), created_(created) {}

    Draw take(const Layout &layout, const DrawRequest &request, Clock &clock);

    // Makes later IDs greater than `id`.
    void advance(int64_t id) { raise_to(last_id_, id); }

    // Makes later IDs have a later tick than the last one.
    void end_tick(const Layout &layout)
    {
        if (const int64_t last_id = last_id_.load(); last_id >= 0)
            advance(last_id | all_ones(layout.time_shift()));
    }

    // Takes the IDs after `id` up to `last`, if `id` is still the last one issued. The caller keeps
    // both within one tick and one worker id.
    bool extend(int64_t id, int64_t last) { return last_id_.compare_exchange_strong(id, last); }

    // Forgets the ticks that start after `limit`, and clock readings after `now`.
    void rewind(const Layout &layout, UnixTime limit, UnixTime now);

    // When the tick of the last ID starts, if there has been one.
    std::optional<UnixTime> last_tick_start(const Layout &layout) const;

private:
    // All three atomics are sequentially consistent. Only latest_clock_ needs any order with other
    // memory: take() loads it before it reads the clock. So a reading below latest_clock_ was taken
    // after the stored one, which proves that the clock went back, and not that the process was
    // descheduled.
    std::atomic<int64_t> last_id_{-1};
    std::atomic<UnixTime> latest_clock_{distant_past};
    std::atomic<Uptime> paced_at_; // swapped by whoever enters a tick at the monotonic pace
    const Uptime created_;
};

} // namespace snowflake
