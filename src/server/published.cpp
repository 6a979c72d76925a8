#include "server/published.h"

#include "server/settings.h"
#include "server/system_clock.h"

extern "C" {
#include "access/parallel.h"
}

namespace snowflake
{
namespace
{

// Changes only when the wall clock is stepped.
Millis wall_clock_offset()
{
    return wall_time().time_since_epoch() - std::chrono::floor<Millis>(uptime().time_since_epoch());
}

// A worker may have its values from the backend that started it, under the postmaster's time.
bool has_own_reading()
{
    if (had_displaced_setting() || IsParallelWorker())
        return false;
    return MyBackendType == B_BACKEND || PgReloadTime >= MyStartTimestamp;
}

} // namespace

void Publication::reissue()
{
    ++edition_;
    issued_at_ = uptime();
}

bool Publication::accept_own_reading()
{
    if (!has_own_reading())
        return false;

    // Readings are dated by the wall clock, which may have gone back since the last was accepted.
    // One from further in the future than that was made before then.
    const Millis offset = wall_clock_offset();
    const int64 went_back =
        std::chrono::microseconds{std::max(offset_ - offset, Millis{0})}.count();
    const TimestampTz now = GetCurrentTimestamp();
    if (read_at_ && (PgReloadTime + went_back < *read_at_ || PgReloadTime > now + went_back))
        return false;
    read_at_ = std::min(PgReloadTime, now);
    offset_ = offset;
    return true;
}

} // namespace snowflake
