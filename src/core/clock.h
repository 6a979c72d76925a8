// Units of time, and the clocks that the core is given instead of reading its own.
#pragma once

#include <chrono>

namespace snowflake
{

using Millis = std::chrono::milliseconds;

// The wall clock, which can be set back.
using UnixTime = std::chrono::time_point<std::chrono::system_clock, Millis>;

// The monotonic clock, which all processes of one machine share.
using Uptime = std::chrono::time_point<std::chrono::steady_clock, std::chrono::microseconds>;

// Beyond any real date, yet so far from overflow that they can be subtracted from each other.
constexpr UnixTime distant_future{Millis{int64_t{1} << 60}};
constexpr UnixTime distant_past{-distant_future.time_since_epoch()};

constexpr UnixTime from_unix_ms(int64_t unix_ms)
{
    return UnixTime{Millis{unix_ms}};
}

constexpr int64_t to_unix_ms(UnixTime time)
{
    return time.time_since_epoch().count();
}

class Clock
{
public:
    virtual UnixTime wall() = 0;
    virtual Uptime monotonic() = 0;

protected:
    ~Clock() = default;
};

} // namespace snowflake
