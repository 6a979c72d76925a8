#include "pg/wait.h"

extern "C" {
#include "storage/latch.h"
}

namespace snowflake
{

uint32 wait_event(WaitFor reason)
{
    static constexpr std::array names{"SnowflakeClock",       "SnowflakeStandby",
                                      "SnowflakeLease",       "SnowflakeStore",
                                      "SnowflakeOldSnapshot", "SnowflakeWorkerMain"};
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

void sleep_for_standbys(int64 round)
{
    sleep_on_latch(Millis{1 + std::min<int64>(round / 10, 20)}, WaitFor::standby);
}

} // namespace snowflake
