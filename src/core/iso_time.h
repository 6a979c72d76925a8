// ISO 8601 times. PostgreSQL's own parser will not serve for a layout's epoch: it follows
// TimeZone and DateStyle and accepts "now", and a layout must mean the same everywhere.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "core/clock.h"

namespace snowflake
{

// The years 1 to 9999.
constexpr UnixTime min_iso_time = from_unix_ms(-62135596800000);
constexpr UnixTime max_iso_time = from_unix_ms(253402300799999);

// YYYY-MM-DD[Thh:mm[:ss[.fff]]][Z|UTC|GMT|+hh[[:]mm]], in UTC unless it has an offset. Spaces may
// stand for the T, and before the offset.
std::optional<UnixTime> parse_iso_time(std::string_view text);

// The shortest of 2020-01-01, 2020-01-01T12:00:00Z and 2020-01-01T12:00:00.500Z that is exact.
std::array<char, 48> format_iso_time(UnixTime time);

} // namespace snowflake
