#include "stores/latch_deadline.h"

#include "pg/system_clock.h"
#include "pg/wait.h"
#include "stores/settings.h"

extern "C" {
#include "storage/latch.h"
}

namespace snowflake
{

LatchDeadline::LatchDeadline(Millis allowed, const volatile sig_atomic_t *stop)
    : began_(uptime()), end_(began_ + allowed), stop_(stop)
{
    wait_event(WaitFor::store); // registering it can raise an error, which wait() must not
}

Millis LatchDeadline::remaining()
{
    if (is_interrupted() || (stop_ != nullptr && *stop_ != 0))
        return Millis{0};
    return std::max(std::chrono::ceil<Millis>(end_ - uptime()), Millis{0});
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
        if (ProcDiePending == 0)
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

// Where there is nothing else to try, giving up early gains nothing.
Millis LatchDeadline::patience(bool has_other_address)
{
    if (has_other_address || has_other_store_)
        return store_settings.store_timeout();
    return std::max(store_settings.store_timeout(), store_settings.draw_timeout());
}

// A caller must not fail only because other clients keep winning at a store that works. But the
// races are not fair, so the extensions end at background_timeout().
void LatchDeadline::note_lost_race()
{
    extend_to(std::min(uptime() + store_settings.draw_timeout(),
                       began_ + store_settings.background_timeout()));
}

Millis LatchDeadline::spent()
{
    return elapsed_since(began_);
}

void LatchDeadline::rethrow()
{
    if (error_ != nullptr)
        ReThrowError(error_);
    CHECK_FOR_INTERRUPTS();
    // The wake-up was meant for the caller's own loop.
    if (latch_was_set_)
        SetLatch(MyLatch);
}

} // namespace snowflake
