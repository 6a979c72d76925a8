// The counter behind one layout, shared by every process of a server.
//
// Its state is the last ID issued. A caller works out the next one, checks it against every
// limit, and only then swaps it in, so a request that is refused changes nothing.
#pragma once

#include <atomic>
#include <optional>

#include "core/atomics.h"
#include "core/chunk.h"
#include "core/layout.h"

namespace snowflake
{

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
