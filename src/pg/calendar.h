// Periods and time zones, as people type them.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

// The unit of date_trunc() that a period such as "daily" or "1 Month" stands for, or null.
const char *period_unit(std::string_view period);

// Returns the text to put after AT TIME ZONE. Raises an error for a zone that PostgreSQL does not
// know, or would probably not read as it was meant.
text *time_zone(std::string_view zone);

// What the zone's clocks show at that time.
Timestamp local_time(const text *zone, TimestampTz time);

} // namespace snowflake
