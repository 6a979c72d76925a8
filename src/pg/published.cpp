#include "pg/published.h"

#include "pg/settings.h"
#include "pg/system_clock.h"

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

// Whether this process's values are those of the configuration at PgReloadTime. A worker may have
// got its values from the backend that started it, while its PgReloadTime is the postmaster's.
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

    // Readings are dated by the wall clock, which may have gone back since the last one was
    // accepted, so allow for that step. A reading that is dated further in the future than the step
    // explains was made before an earlier step back, and is old.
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
