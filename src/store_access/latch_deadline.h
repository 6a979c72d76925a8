// How a server process waits for a store.
#pragma once

#include "core/clock.h"
#include "core/store.h"
#include "server/compat.h"

namespace snowflake
{

// Waits on the process's latch. An error that arises meanwhile, such as a cancel, ends the time
// and is held until rethrow(), when no destructor is left to skip.
class LatchDeadline final : public Deadline
{
public:
    // The time also ends once `*stop` is set.
    explicit LatchDeadline(Millis allowed, const volatile sig_atomic_t *stop = nullptr);

    Millis remaining() override;
    int wait(int socket, int events, Millis limit) override;

    // Until the next call, allows only an equal share of the time that is really left.
    void share_among(int attempts);

    void rethrow();

private:
    Uptime end_;
    Uptime share_end_;
    const volatile sig_atomic_t *stop_;
    ErrorData *error_ = nullptr;
    bool latch_was_set_ = false;
};

static_assert(std::is_trivially_destructible_v<LatchDeadline>);

} // namespace snowflake
