#include "store_access/latch_deadline.h"

#include "server/system_clock.h"
#include "server/wait.h"

extern "C" {
#include "storage/latch.h"
}

namespace snowflake
{

LatchDeadline::LatchDeadline(Millis allowed, const volatile sig_atomic_t *stop)
    : end_(uptime() + allowed), share_end_(end_), stop_(stop)
{
    wait_event(WaitFor::store); // registering it could fail
}

Millis LatchDeadline::remaining()
{
    if (error_ != nullptr || (stop_ != nullptr && *stop_ != 0))
        return Millis{0};
    return std::max(std::chrono::ceil<Millis>(share_end_ - uptime()), Millis{0});
}

int LatchDeadline::wait(int socket, int events, Millis limit)
{
    Assert(holds_no_lightweight_lock());
    if (remaining() == Millis{0})
        return 0;

    MemoryContext context = CurrentMemoryContext;
    volatile int happened = 0;
    PG_TRY();
    {
        int wanted = WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH;
        if (socket >= 0)
            wanted |= ((events & readable) != 0 ? WL_SOCKET_READABLE : 0) |
                      ((events & writable) != 0 ? WL_SOCKET_WRITEABLE : 0);
        happened = WaitLatchOrSocket(MyLatch, wanted, socket,
                                     std::clamp(limit, Millis{0}, remaining()).count(),
                                     wait_event(WaitFor::store));
        if ((happened & WL_LATCH_SET) != 0) {
            ResetLatch(MyLatch);
            latch_was_set_ = true;
        }
        CHECK_FOR_INTERRUPTS();
    }
    PG_CATCH();
    {
        MemoryContextSwitchTo(context);
        error_ = CopyErrorData();
        FlushErrorState();
    }
    PG_END_TRY();

    return ((happened & WL_SOCKET_READABLE) != 0 ? readable : 0) |
           ((happened & WL_SOCKET_WRITEABLE) != 0 ? writable : 0);
}

void LatchDeadline::share_among(int attempts)
{
    Assert(attempts > 0);
    const Uptime now = uptime();
    share_end_ = now + (end_ - now) / attempts;
}

void LatchDeadline::rethrow()
{
    if (error_ != nullptr)
        ReThrowError(error_);
    // The wake-up was meant for the caller's own loop.
    if (latch_was_set_)
        SetLatch(MyLatch);
}

} // namespace snowflake
