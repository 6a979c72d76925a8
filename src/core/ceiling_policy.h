// How far ahead a durable ceiling is kept, a database's or the server's.
//
// No ID has a tick that starts after the ceiling, and after a restart IDs begin with the first tick
// that does. So the distance between the ceiling and the clock becomes the counter's lead after a
// restart.
#pragma once

#include <algorithm>

#include "core/clock.h"

namespace snowflake
{

constexpr Millis ceiling_lead{3000};
constexpr Millis ceiling_low_lead{2000};
constexpr Millis ceiling_max_slack{250};

// How far the ceiling is put above IDs that are already ahead of the clock. The slack never exceeds
// the time since the ceiling was loaded, so a restart adds no more to the lead than the passing
// time has taken from it.
constexpr Millis ceiling_slack(Millis since_load)
{
    return std::min(since_load, ceiling_max_slack);
}

constexpr UnixTime ceiling_target(UnixTime now, UnixTime tick_start, Millis slack)
{
    return std::max(now + ceiling_lead, tick_start + slack);
}

// Whether to raise the ceiling now, so that it is durable by the time it is needed.
constexpr bool ceiling_is_low(UnixTime ceiling, UnixTime now, UnixTime tick_start, Millis slack)
{
    return ceiling < std::max(now + ceiling_low_lead, tick_start + slack / 2);
}

// The furthest that borrowed time and restarts take IDs ahead of the clock.
constexpr Millis ordinary_lead(Millis max_drift)
{
    return std::max(max_drift, ceiling_lead);
}

// The furthest that a ceiling gets ahead of a clock that never goes back.
constexpr Millis ceiling_max_lead(Millis max_drift, Millis failover_lead)
{
    return std::max(max_drift, failover_lead) + ceiling_lead;
}

} // namespace snowflake
