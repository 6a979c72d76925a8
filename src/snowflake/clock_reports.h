// Errors and warnings about the clock, and about a layout's span of time.
#pragma once

#include "snowflake/counters.h"

namespace snowflake
{

// How far the clock is behind what it should read; 0 if it is not.
struct Regression {
    Millis amount;
    Oid raised_in; // the database whose ceiling is to blame, if it is not the clock
};

// The hint for a regression, which depends on its cause.
const char *regression_remedy(Oid raised_in);

// Counts clock regressions, and warns of them and of a layout's last year.
void watch_clock(CounterSlot &slot, const Layout &layout, const Draw &draw,
                 const Regression &regression);

[[noreturn]] void report_regression(const Regression &regression);
[[noreturn]] void report_before_epoch(const Layout &layout);
[[noreturn]] void report_exhausted(const Layout &layout);

} // namespace snowflake
