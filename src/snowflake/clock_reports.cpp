#include "snowflake/clock_reports.h"

#include "core/iso_time.h"
#include "core/layout_text.h"
#include "server/system_clock.h"

namespace snowflake
{
namespace
{

using std::chrono::hours;
using std::chrono::minutes;

constexpr const char *rewind_hint =
    "Correct the clock. If it is right now and was far ahead before, see snowflake_rewind().";

// True for one caller in each `interval`.
bool is_due(std::atomic<Uptime> &next, Millis interval)
{
    Uptime due = next.load();
    const Uptime now = uptime();
    return now >= due && next.compare_exchange_strong(due, now + interval);
}

double in_seconds(Millis duration)
{
    return std::chrono::duration<double>{duration}.count();
}

} // namespace

void watch_clock(CounterSlot &slot, const Layout &layout, const Draw &draw)
{
    const bool is_behind = draw.regression > Millis{0};
    if (slot.clock_is_behind.load() != is_behind && !slot.clock_is_behind.exchange(is_behind))
        slot.regressions += is_behind ? 1 : 0;
    if (draw.status != Draw::Status::granted)
        return;

    if (is_behind && is_due(slot.next_regression_warning, minutes{1}))
        ereport(WARNING, errmsg("the clock has gone back by %.3f s", in_seconds(draw.regression)),
                errdetail("IDs of layout \"%s\" keep rising, and their time is ahead of the clock.",
                          layout_name(layout).data()),
                errhint("%s", rewind_hint));
    if (layout.runs_out() - draw.tick_start < hours{365 * 24} &&
        is_due(slot.next_expiry_warning, hours{1}))
        ereport(WARNING,
                errmsg("layout \"%s\" runs out on %s", layout_name(layout).data(),
                       format_iso_time(layout.runs_out()).data()),
                errhint("Move to a layout with more time bits before then."));
}

void report_clock_behind(const Draw &draw)
{
    ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("the clock has gone back by %.3f s", in_seconds(draw.regression)),
            errdetail("pg_snowflake.on_clock_regression is set to \"error\"."),
            errhint("%s", rewind_hint));
}

void report_before_epoch(const Layout &layout)
{
    ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
            errmsg("layout \"%s\" does not begin until %s", layout_name(layout).data(),
                   format_iso_time(layout.epoch()).data()),
            errhint("Check the clock, or use a layout with an earlier epoch."));
}

void report_exhausted(const Layout &layout)
{
    ereport(ERROR, errcode(ERRCODE_SEQUENCE_GENERATOR_LIMIT_EXCEEDED),
            errmsg("layout \"%s\" ran out on %s", layout_name(layout).data(),
                   format_iso_time(layout.runs_out()).data()),
            errhint("Use a layout with more time bits or a later epoch. If the clock was far "
                    "ahead, correct it and see snowflake_rewind()."));
}

} // namespace snowflake
