#include "snowflake/clock_reports.h"

#include "core/iso_time.h"
#include "core/layout.h"
#include "pg/clock.h"

extern "C" {
#include "commands/dbcommands.h"
}

namespace snowflake
{
namespace
{

using std::chrono::hours;
using std::chrono::minutes;

// True for one caller in each `interval`.
bool is_due(std::atomic<Uptime> &next, Millis interval)
{
    Uptime due = next.load();
    const Uptime now = uptime();
    return now >= due && next.compare_exchange_strong(due, now + interval);
}

const char *database_name(Oid database)
{
    const char *name = get_database_name(database);
    return name != nullptr ? name : psprintf("%u", database);
}

const char *describe(const Regression &regression)
{
    const double seconds = std::chrono::duration<double>{regression.amount}.count();
    if (regression.raised_in == InvalidOid)
        return psprintf("the clock has gone back by %.3f s", seconds);
    return psprintf("sequence snowflake_ceiling of database \"%s\" is %.3f s ahead of the clock",
                    database_name(regression.raised_in), seconds);
}

} // namespace

const char *regression_remedy(Oid raised_in)
{
    if (raised_in == InvalidOid)
        return "Correct the clock. If it is right now and was far ahead before, see "
               "snowflake_rewind().";
    // This hint mentions the clock too, because a server that has no ceiling of its own yet cannot
    // tell the two causes apart.
    return "Leave snowflake_ceiling out of scripts that raise sequences. If the clock is wrong, "
           "correct it. If not, wait for it to catch up, or give the server a new worker id and "
           "call snowflake_rewind() in each database.";
}

void watch_clock(CounterSlot &slot, const Layout &layout, const Draw &draw,
                 const Regression &regression)
{
    const bool is_behind = regression.amount > Millis{0} && regression.raised_in == InvalidOid;
    if (slot.clock_is_behind.load() != is_behind && !slot.clock_is_behind.exchange(is_behind))
        slot.regressions += is_behind ? 1 : 0;
    if (draw.status != Draw::Status::granted)
        return;

    if (regression.amount > Millis{0} && is_due(slot.next_regression_warning, minutes{1}))
        ereport(WARNING, errmsg("%s", describe(regression)),
                errdetail("IDs of layout \"%s\" keep rising, and their time is ahead of the clock.",
                          layout_name(layout).data()),
                errhint("%s", regression_remedy(regression.raised_in)));
    if (layout.runs_out() - draw.tick_start < hours{365 * 24} &&
        is_due(slot.next_expiry_warning, hours{1}))
        ereport(WARNING,
                errmsg("layout \"%s\" runs out on %s", layout_name(layout).data(),
                       format_iso_time(layout.runs_out()).data()),
                errhint("Move to a layout with more time bits before then."));
}

void report_regression(const Regression &regression)
{
    ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("%s", describe(regression)),
            errdetail("pg_snowflake.on_clock_regression is set to \"error\"."),
            errhint("%s", regression_remedy(regression.raised_in)));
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
