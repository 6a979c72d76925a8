// A Deadline for programs that run outside PostgreSQL.
#pragma once

#include <poll.h>

#include <algorithm>

#include "core/store.h"

namespace snowflake
{

class PollDeadline : public Deadline
{
public:
    explicit PollDeadline(std::chrono::milliseconds time) : end_(Clock::now() + time) {}

    std::chrono::milliseconds remaining() override
    {
        return std::chrono::ceil<std::chrono::milliseconds>(
            std::max(end_ - Clock::now(), Clock::duration::zero()));
    }

    int wait(int socket, int events, std::chrono::milliseconds limit) override
    {
        pollfd watched{socket, 0, 0};
        watched.events = static_cast<short>(((events & readable) != 0 ? POLLIN : 0) |
                                            ((events & writable) != 0 ? POLLOUT : 0));
        if (poll(&watched, 1, static_cast<int>(std::min(limit, remaining()).count())) <= 0)
            return 0;
        if ((watched.revents & (POLLERR | POLLHUP)) != 0)
            return events;
        return ((watched.revents & POLLIN) != 0 ? readable : 0) |
               ((watched.revents & POLLOUT) != 0 ? writable : 0);
    }

private:
    using Clock = std::chrono::steady_clock;

    Clock::time_point end_;
};

} // namespace snowflake
