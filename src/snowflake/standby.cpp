#include "snowflake/standby.h"

#include "core/layout_text.h"
#include "sequence/write_checks.h"

extern "C" {
#include "access/parallel.h"
#include "access/xact.h"
#include "access/xlog.h"
}

namespace snowflake
{
namespace
{

// The words and the code are those of PostgreSQL's own refusal.
void require_standby_ids(const char *command)
{
    if (!snowflake_settings().standby_ids)
        ereport(ERROR, errcode(ERRCODE_READ_ONLY_SQL_TRANSACTION),
                XactReadOnly ? errmsg("cannot execute %s in a read-only transaction", command)
                             : errmsg("cannot execute %s during recovery", command),
                errhint("A standby generates Snowflake IDs if it has pg_snowflake.standby_ids = on "
                        "and a pg_snowflake.coordinator."));
}

[[noreturn]] void report_no_coordinator()
{
    ereport(
        ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
        errmsg("a standby needs a leased worker id to generate Snowflake IDs"),
        errdetail("It cannot record how far its IDs have got, so a static id could repeat them."),
        errhint("Set pg_snowflake.coordinator, reset pg_snowflake.worker_id and "
                "pg_snowflake.machine_id, and reload the configuration. If the primary keeps a "
                "static id, leave that out of pg_snowflake.worker_pool."));
}

} // namespace

bool draws_as_standby(const char *command)
{
    if (!(RecoveryInProgress() || TransactionStartedDuringRecovery()) || IsParallelWorker()) {
        require_may_draw(command);
        return false;
    }
    require_standby_ids(command);
    return true;
}

WorkerGrant standby_grant(const Layout &layout, UnixTime tick_start)
{
    require_standby_ids("snowflake_nextval()");
    if (!snowflake_settings().has_coordinator)
        report_no_coordinator();
    if (layout.worker_bits == 0)
        ereport(
            ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("a standby cannot generate IDs of layout \"%s\"", layout_name(layout).data()),
            errdetail("The layout has no worker field, so they could equal the primary's."),
            errhint("Generate them on the primary, or use a layout with a worker field."));

    // The settings can have changed since the look above.
    const WorkerGrant grant = worker_grant(layout, tick_start);
    if (!grant.is_leased)
        report_no_coordinator();
    return grant;
}

} // namespace snowflake
