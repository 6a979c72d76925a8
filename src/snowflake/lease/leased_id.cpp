// The backends' side of a lease.

#include "snowflake/leased_id.h"

#include "pg/system_clock.h"
#include "pg/wait.h"
#include "snowflake/lease/lease_state.h"
#include "snowflake/lease/lease_worker.h"
#include "snowflake/lease/settings.h"
#include "snowflake/settings.h"
#include "stores/health_table.h"
#include "stores/settings.h"

extern "C" {
#include "access/xlog.h"
}

namespace snowflake
{
namespace
{

// How long a draw waits for a lease when the worker is in lasting trouble.
constexpr Millis lease_patience_in_trouble{1000};

// A lease is renewed at half its window, so it covers that much of an outage. After that, a store
// that has worked gets one draw_timeout to finish its restart or its election.
bool is_in_lasting_trouble(const LeaseReport &report)
{
    const Millis grace = Millis{lease_settings.window_ms / 2} + store_settings.draw_timeout();
    return report.trouble != LeaseKeeper::Trouble::none &&
           !health_table->health(coordinator_id).may_recover(uptime(), grace);
}

[[noreturn]] void report_no_lease(const LeaseReport &report)
{
    if (report.trouble == LeaseKeeper::Trouble::none)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("this server has no lease on a worker id"),
                errdetail("The lease worker has not answered."),
                errhint("Check the server log. If it finds max_worker_processes too low, raise "
                        "that and restart the server. If the store is only slow, try again, or "
                        "raise pg_snowflake.draw_timeout."));

    const bool used_up = report.trouble == LeaseKeeper::Trouble::pool_used_up;
    ereport(ERROR,
            errcode(used_up ? ERRCODE_CONFIGURATION_LIMIT_EXCEEDED
                            : ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("this server has no lease on a worker id"),
            errdetail("The last attempt failed: %s.", report.last_error),
            errhint("%s", hint_for(report)));
}

const char *state_name(const LeaseReport &report, UnixTime now)
{
    if (!has_lease_worker())
        return "not preloaded";
    if (RecoveryInProgress() && !snowflake_settings().standby_ids)
        return "standby";
    if (!report.lease)
        return "acquiring";
    if (report.lease->end <= now)
        return "expired";
    return report.trouble == LeaseKeeper::Trouble::none ? "held" : "renewing";
}

} // namespace

std::optional<Lease> current_lease()
{
    return lease_state->lease();
}

Lease await_lease(UnixTime tick_start)
{
    if (!has_lease_worker())
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("pg_snowflake.coordinator needs pg_snowflake to be preloaded"),
                errhint("Add pg_snowflake to shared_preload_libraries and restart the server."));

    for (std::optional<Uptime> began;;) {
        if (const auto lease = lease_state->lease(); lease && tick_start < lease->end)
            return *lease;

        began = began.value_or(uptime());
        const LeaseReport report = lease_state->report();
        const Millis waited = elapsed_since(*began);
        if (waited > store_settings.draw_timeout() ||
            (waited > lease_patience_in_trouble && is_in_lasting_trouble(report)))
            report_no_lease(report);
        lease_state->want(tick_start);
        sleep_on_latch(Millis{2}, WaitFor::lease);
    }
}

UnixTime renewal_due(const Lease &lease)
{
    return lease.end - Millis{lease_settings.window_ms / 2};
}

void request_renewal(UnixTime tick_start)
{
    lease_state->want(tick_start);
}

LeaseStatus lease_status()
{
    const LeaseReport report = lease_state->report();
    return {state_name(report, wall_time()),
            report.lease ? std::optional{report.lease->end} : std::nullopt,
            report.last_error[0] != '\0' ? pstrdup(report.last_error) : nullptr};
}

} // namespace snowflake
