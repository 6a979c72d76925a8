// Spending a Deadline: on a socket, and on a peer that may have gone silent.
#pragma once

#include <algorithm>

#include "core/clock.h"
#include "stores/adapters/link.h"

namespace snowflake
{

using SteadyClock = std::chrono::steady_clock;

// Deadline::wait, except that it throws once the time is up.
inline int wait_or_throw(Deadline &deadline, int socket, int events,
                         std::chrono::milliseconds limit = std::chrono::milliseconds::max())
{
    const auto remaining = deadline.remaining();
    if (remaining.count() <= 0)
        throw LinkError("timed out");
    return deadline.wait(socket, events, std::min(limit, remaining));
}

// Returns those of `events` that are ready, which are at least one.
inline int wait_until_ready(Deadline &deadline, int socket, int events)
{
    int ready = 0;
    while (ready == 0)
        ready = wait_or_throw(deadline, socket, events);
    return ready;
}

// The time for one attempt. It ends when the peer has been silent for `patience`, however long the
// attempt has taken until then: a distant store needs many round trips, but answers each.
class UntilSilent final : public Deadline
{
public:
    UntilSilent(Deadline &whole, Millis patience) : whole_(whole), patience_(patience) {}

    Millis silence() const { return std::chrono::floor<Millis>(SteadyClock::now() - heard_at_); }

    Millis remaining() override
    {
        return std::min(whole_.remaining(), std::max(patience_ - silence(), Millis::zero()));
    }

    int wait(int socket, int events, Millis limit) override
    {
        const int ready = whole_.wait(socket, events, std::min(limit, remaining()));
        if (ready != 0)
            heard_at_ = SteadyClock::now();
        return ready;
    }

private:
    Deadline &whole_;
    Millis patience_;
    SteadyClock::time_point heard_at_ = SteadyClock::now();
};

} // namespace snowflake
