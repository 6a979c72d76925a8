// Spending a Deadline: on a socket, and in shares among several attempts.
#pragma once

#include <algorithm>

#include "stores/link.h"

namespace snowflake
{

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

// One attempt's equal share of the time that is left, so that a silent peer cannot use up the time
// of the attempts after it. What an attempt does not use goes to those.
class DeadlineShare final : public Deadline
{
public:
    DeadlineShare(Deadline &whole, std::size_t attempts_left)
        : whole_(whole), last_(attempts_left == 1), start_(Clock::now()),
          share_(whole.remaining() / static_cast<int>(attempts_left))
    {
    }

    std::chrono::milliseconds remaining() override
    {
        using std::chrono::milliseconds;
        if (last_)
            return whole_.remaining();
        const auto used = std::chrono::duration_cast<milliseconds>(Clock::now() - start_);
        return std::min(whole_.remaining(), std::max(share_ - used, milliseconds::zero()));
    }

    int wait(int socket, int events, std::chrono::milliseconds limit) override
    {
        return whole_.wait(socket, events, std::min(limit, remaining()));
    }

private:
    using Clock = std::chrono::steady_clock;

    Deadline &whole_;
    bool last_;
    Clock::time_point start_;
    std::chrono::milliseconds share_;
};

} // namespace snowflake
