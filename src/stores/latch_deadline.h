// How a server process waits for a store.
#pragma once

#include "core/clock.h"
#include "core/store.h"
#include "pg/compat.h"

namespace snowflake
{

// Waits on the process's latch. An error that arises meanwhile, such as a cancel, ends the time and
// is held until rethrow(). By then no destructor is left for the longjmp to skip, and the caller
// has noted what it found. A request to terminate is held in the same way.
class LatchDeadline final : public Deadline
{
public:
    // The time also ends once `*stop` is set.
    explicit LatchDeadline(Millis allowed, const volatile sig_atomic_t *stop = nullptr);

    Millis remaining() override;
    int wait(int socket, int events, Millis limit) override;
    Millis patience(bool has_other_address) override;
    bool has_other_store() override { return has_other_store_; }
    Millis spent() override;
    void note_lost_race() override;

    void set_has_other_store(bool has) { has_other_store_ = has; }
    void add_time_in_queue(Millis time) { began_ -= time; }
    void extend_to(Uptime end) { end_ = std::max(end_, end); }

    // Whether rethrow() will not return.
    bool is_interrupted() const { return error_ != nullptr || ProcDiePending != 0; }

    void rethrow();

private:
    Uptime began_;
    Uptime end_;
    const volatile sig_atomic_t *stop_;
    ErrorData *error_ = nullptr;
    bool has_other_store_ = false;
    bool latch_was_set_ = false;
};

static_assert(std::is_trivially_destructible_v<LatchDeadline>);

} // namespace snowflake
