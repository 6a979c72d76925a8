// The machine's clocks, and conversion between Unix time and PostgreSQL's.
#pragma once

#include "core/clock.h"
#include "pg/compat.h"

namespace snowflake
{

// This avoids std::chrono's clocks, because the C++ library looks clock_gettime() up at its first
// call. That would cost each new connection a tenth of a millisecond.
template <typename Time>
Time time_on(clockid_t clock)
{
    using Duration = typename Time::duration;
    timespec now;
    clock_gettime(clock, &now);
    return Time{std::chrono::seconds{now.tv_sec} +
                std::chrono::duration_cast<Duration>(std::chrono::nanoseconds{now.tv_nsec})};
}

inline UnixTime wall_time()
{
    return time_on<UnixTime>(CLOCK_REALTIME);
}

inline Uptime uptime()
{
    return time_on<Uptime>(CLOCK_MONOTONIC);
}

inline Millis elapsed_since(Uptime start)
{
    return std::chrono::floor<Millis>(uptime() - start);
}

class SystemClock final : public Clock
{
public:
    UnixTime wall() override { return wall_time(); }
    Uptime monotonic() override { return uptime(); }
};
inline SystemClock system_clock;

constexpr UnixTime postgres_epoch{
    std::chrono::hours{24 * (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE)}};

// Rounds down. The infinities become times outside every layout.
inline UnixTime to_unix_time(TimestampTz timestamp)
{
    if (TIMESTAMP_NOT_FINITE(timestamp))
        return TIMESTAMP_IS_NOBEGIN(timestamp) ? distant_past : distant_future;
    return postgres_epoch + std::chrono::floor<Millis>(std::chrono::microseconds{timestamp});
}

// Gives infinity for a time past the last timestamp.
inline TimestampTz to_timestamp(UnixTime time)
{
    const int64_t milliseconds = (time - postgres_epoch).count();
    return milliseconds < END_TIMESTAMP / 1000 ? milliseconds * 1000 : DT_NOEND;
}

} // namespace snowflake
