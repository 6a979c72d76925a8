#include "pg/wait.h"

#include "pg/clock.h"
#include "pg/settings.h"

namespace snowflake
{
namespace
{

MemoryContext turn_context;

} // namespace

uint32 wait_event(WaitFor reason)
{
    static constexpr std::array names{
        "SnowflakeClock",       "SnowflakeStandby",  "SnowflakeLease",     "SnowflakeStore",
        "SnowflakeOldSnapshot", "SnowflakeWidening", "SnowflakeWorkerMain"};
    static std::array<uint32, names.size()> events;

    const auto index = static_cast<size_t>(reason);
    if (events[index] == 0)
        events[index] = register_wait_event(names[index]);
    return events[index];
}

void sleep_on_latch(Millis duration, WaitFor reason)
{
    Assert(holds_no_lightweight_lock());
    WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, duration.count(),
              wait_event(reason));
    ResetLatch(MyLatch);
    CHECK_FOR_INTERRUPTS();
}

void sleep_until(Uptime end, WaitFor reason)
{
    for (Uptime now = uptime(); now < end; now = uptime())
        sleep_on_latch(std::chrono::ceil<Millis>(end - now), reason);
}

void sleep_for_standbys(int64 round)
{
    sleep_on_latch(Millis{1 + std::min<int64>(round / 10, 20)}, WaitFor::standby);
}

BackgroundWorker describe_worker(const char *name, const char *function, int restart_seconds)
{
    BackgroundWorker worker{};
    worker.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION;
    worker.bgw_start_time = BgWorkerStart_ConsistentState;
    worker.bgw_restart_time = restart_seconds;
    strlcpy(worker.bgw_name, name, sizeof worker.bgw_name);
    strlcpy(worker.bgw_type, name, sizeof worker.bgw_type);
    strlcpy(worker.bgw_library_name, "pg_snowflake", sizeof worker.bgw_library_name);
    strlcpy(worker.bgw_function_name, function, sizeof worker.bgw_function_name);
    return worker;
}

void start_worker()
{
    pqsignal(SIGHUP, SignalHandlerForConfigReload);
    pqsignal(SIGTERM, SignalHandlerForShutdownRequest);
    pqsignal(SIGINT, PG_SIG_IGN);
    BackgroundWorkerUnblockSignals();
    BackgroundWorkerInitializeConnection(nullptr, nullptr, 0);
    turn_context = AllocSetContextCreate(TopMemoryContext, "pg_snowflake", ALLOCSET_SMALL_SIZES);
}

bool begin_turn()
{
    MemoryContextSwitchTo(turn_context);
    MemoryContextReset(turn_context);
    CHECK_FOR_INTERRUPTS();
    reload_settings_if_asked();
    return ShutdownRequestPending == 0;
}

} // namespace snowflake
