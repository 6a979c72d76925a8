#include "server/published.h"

#include "server/settings.h"
#include "server/system_clock.h"

namespace snowflake
{
namespace
{

// By then the postmaster has passed a reload on to all of its children.
constexpr Millis signal_time{1000};

} // namespace

void Publication::reissue()
{
    issued_at_ = uptime();
    ++edition_;
}

Publication::Reading Publication::judge_own_reading() const
{
    if (had_displaced_setting())
        return Reading::outdated;
    if (!read_at_)
        return Reading::newest;
    if (ConfigReloadPending != 0)
        return Reading::undecided;
    if (PgReloadTime >= *read_at_)
        return Reading::newest;

    // That was the wall clock, which may have gone back between the readings. A client's backend
    // that was behind would have a reload pending by now. A background worker may ignore them.
    if (MyBackendType != B_BACKEND)
        return Reading::outdated;
    return elapsed_since(issued_at_) > signal_time ? Reading::newest : Reading::undecided;
}

} // namespace snowflake
