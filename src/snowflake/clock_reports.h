// Errors and warnings about the clock, and about a layout's span of time.
#pragma once

#include "snowflake/counter_table.h"

namespace snowflake
{

// Counts clock regressions, and warns of them and of a layout's last year.
void watch_clock(CounterSlot &slot, const Layout &layout, const Draw &draw);

[[noreturn]] void report_clock_behind(const Draw &draw);
[[noreturn]] void report_before_epoch(const Layout &layout);
[[noreturn]] void report_exhausted(const Layout &layout);

} // namespace snowflake
