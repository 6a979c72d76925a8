#include "store_access/store_call.h"

#include "server/system_clock.h"
#include "server/wait.h"

extern "C" {
#include "storage/latch.h"
}

namespace snowflake
{

const StoreAdapters &store_adapters()
{
    static const StoreAdapters *adapters;
    if (adapters == nullptr)
        adapters = static_cast<const StoreAdapters *>(load_external_function(
            "$libdir/pg_snowflake_stores", "pg_snowflake_store_adapters", true, nullptr));
    return *adapters;
}

char *keep_text(const std::string &text)
{
    auto *copy = static_cast<char *>(palloc_extended(text.size() + 1, MCXT_ALLOC_NO_OOM));
    if (copy == nullptr)
        throw std::bad_alloc();
    *std::replace_copy_if(
        text.begin(), text.end(), copy, [](char c) { return IS_HIGHBIT_SET(c); }, '?') = '\0';
    return copy;
}

UrlReport report_on_url(const char *url)
{
    const StoreAdapters &adapters = store_adapters();
    UrlReport report{};
    without_postgres([&] {
        const UrlFacts facts = adapters.inspect_url(url);
        report = {nullptr, facts.has_password, facts.names_files, facts.can_hold_leases};
        if (!facts.missing_package.empty())
            report.problem = keep_text("This build has no client for that store. Install " +
                                       facts.missing_package + " and build pg_snowflake again.");
        else if (!facts.problem.empty())
            report.problem = keep_text(facts.problem);
    });
    return report;
}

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
