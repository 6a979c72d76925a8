#include "snowflake/worker_id.h"

#include "core/layout_text.h"
#include "leases/lease_worker.h"
#include "server/settings.h"
#include "server/shared_state.h"
#include "server/system_clock.h"
#include "server/wait.h"

namespace snowflake
{
namespace
{

constexpr Millis lease_patience{5000};
constexpr Millis lease_patience_in_trouble{1000};

// A worker id as it was given: whole, or as the machine of a datacenter.
struct GivenId {
    int64 id;
    int64 datacenter;
    const char *setting;
};

GivenId configured_id()
{
    if (settings.worker_id != unset)
        return {settings.worker_id, unset, "worker_id"};
    return {settings.machine_id, settings.datacenter_id, "machine_id"};
}

GivenId leased_id(const Lease &lease)
{
    if (settings.datacenter_id == unset)
        return {lease.worker, unset, "worker_pool"};
    return {lease.worker % WorkerPool::machines_per_datacenter,
            lease.worker / WorkerPool::machines_per_datacenter, "worker_pool"};
}

std::optional<int64> worker_field(const Layout &layout, const GivenId &given)
{
    if (given.datacenter == unset)
        return given.id <= layout.max_worker() ? std::optional{given.id} : std::nullopt;
    if (!layout.is_split() || given.datacenter > all_ones(layout.datacenter_bits) ||
        given.id > all_ones(layout.machine_bits()))
        return std::nullopt;
    return given.datacenter << layout.machine_bits() | given.id;
}

void check_fits(const Layout &layout, const char *field, int bits, int64 id, const char *hint)
{
    if (id < 0 || id > all_ones(bits))
        ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
                errmsg("%s id %lld does not fit layout \"%s\"", field, static_cast<long long>(id),
                       layout_name(layout).data()),
                errdetail("The layout has %d %s bits, which hold ids 0 to %lld.", bits, field,
                          static_cast<long long>(all_ones(bits))),
                hint != nullptr ? errhint("%s", hint) : 0);
}

int64 require_worker_field(const Layout &layout, const GivenId &given)
{
    if (const auto worker = worker_field(layout, given))
        return *worker;

    const auto check = [&layout](const char *field, int bits, int64 id, const char *setting) {
        check_fits(
            layout, field, bits, id,
            psprintf("Lower pg_snowflake.%s, or use a layout with more %s bits.", setting, field));
    };
    if (given.datacenter == unset) {
        check("worker", layout.worker_bits, given.id, given.setting);
    } else if (layout.is_split()) {
        check("datacenter", layout.datacenter_bits, given.datacenter, "datacenter_id");
        check("machine", layout.machine_bits(), given.id, given.setting);
    }
    ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("layout \"%s\" has no datacenter field", layout_name(layout).data()),
            errhint("Give this server a whole worker id instead of pg_snowflake.datacenter_id, or "
                    "use a layout with datacenter and machine fields."));
}

// A lease excludes others from the number of its record, so the worker field must hold that very
// number. Under another split, the halves would spell a number that someone else can lease.
bool splits_like_leases(const Layout &layout)
{
    return settings.datacenter_id == unset || !layout.is_split() ||
           all_ones(layout.machine_bits()) + 1 == WorkerPool::machines_per_datacenter;
}

[[noreturn]] void report_other_split(const Layout &layout)
{
    ereport(
        ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
        errmsg("cannot lease a machine id for layout \"%s\"", layout_name(layout).data()),
        errdetail("Leased machine ids have 5 bits, and the layout has %d.", layout.machine_bits()),
        errhint("Reset pg_snowflake.datacenter_id, and put the datacenter's whole worker ids "
                "in pg_snowflake.worker_pool."));
}

[[noreturn]] void report_unset()
{
    if (settings.datacenter_id != unset || settings.machine_id != unset)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("pg_snowflake.%s is not set",
                       settings.machine_id == unset ? "machine_id" : "datacenter_id"),
                errhint("Set pg_snowflake.datacenter_id and pg_snowflake.machine_id together, or "
                        "pg_snowflake.worker_id alone."));
    ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("pg_snowflake.worker_id is not set"),
            errdetail("Each server needs a worker id that no other server has."),
            errhint("As a superuser, run: ALTER SYSTEM SET pg_snowflake.worker_id = 1; "
                    "SELECT pg_reload_conf();"));
}

[[noreturn]] void report_conflict()
{
    ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("pg_snowflake.%s and pg_snowflake.%s are both set",
                   settings.has_coordinator()     ? "coordinator"
                   : settings.machine_id != unset ? "machine_id"
                                                  : "datacenter_id",
                   settings.worker_id != unset ? "worker_id" : "machine_id"),
            errhint("Reset one of them, and reload the configuration."));
}

[[noreturn]] void report_no_lease(const LeaseReport &report)
{
    if (report.trouble == LeaseKeeper::Trouble::none)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("this server has no lease on a worker id"),
                errdetail("The lease worker has not answered."),
                errhint("Check the server log, and that max_worker_processes leaves room for the "
                        "worker."));

    const bool used_up = report.trouble == LeaseKeeper::Trouble::pool_used_up;
    ereport(ERROR,
            errcode(used_up ? ERRCODE_CONFIGURATION_LIMIT_EXCEEDED
                            : ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("this server has no lease on a worker id"),
            errdetail("The last attempt failed: %s.", report.last_error),
            used_up ? errhint("Widen pg_snowflake.worker_pool.")
                    : errhint("Check the store that pg_snowflake.coordinator names. IDs resume by "
                              "themselves once it answers."));
}

Lease await_lease(UnixTime tick_start)
{
    if (!has_lease_worker())
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("pg_snowflake.coordinator needs pg_snowflake to be preloaded"),
                errhint("Add pg_snowflake to shared_preload_libraries and restart the server."));

    LeaseState &state = shared_state().lease;
    for (std::optional<Uptime> began;;) {
        if (const auto lease = state.lease(); lease && tick_start < lease->end)
            return *lease;

        began = began.value_or(uptime());
        const LeaseReport report = state.report();
        const bool troubled = report.trouble != LeaseKeeper::Trouble::none;
        if (elapsed_since(*began) > (troubled ? lease_patience_in_trouble : lease_patience))
            report_no_lease(report);
        state.want(tick_start);
        sleep_on_latch(Millis{2}, WaitFor::lease);
    }
}

} // namespace

WorkerSource worker_source()
{
    const bool whole = settings.worker_id != unset;
    const bool datacenter = settings.datacenter_id != unset;
    const bool machine = settings.machine_id != unset;

    if (settings.has_coordinator())
        return whole || machine ? WorkerSource::conflict : WorkerSource::lease;
    if (whole)
        return datacenter || machine ? WorkerSource::conflict : WorkerSource::whole;
    return datacenter && machine ? WorkerSource::halves : WorkerSource::none;
}

WorkerGrant worker_grant(const Layout &layout, UnixTime tick_start)
{
    if (layout.worker_bits == 0)
        return {0, distant_past, distant_future, distant_future};

    const WorkerSource source = worker_source();
    if (source == WorkerSource::none)
        report_unset();
    if (source == WorkerSource::conflict)
        report_conflict();
    if (source != WorkerSource::lease)
        return {require_worker_field(layout, configured_id()), distant_past, distant_future,
                distant_future};

    if (!splits_like_leases(layout))
        report_other_split(layout);
    const Lease lease = await_lease(tick_start);
    return {require_worker_field(layout, leased_id(lease)), lease.begin - Millis{1},
            lease.end - Millis{1}, lease.end - Millis{settings.lease_window_ms / 2}};
}

std::optional<int64> current_worker(const Layout &layout)
{
    const WorkerSource source = worker_source();
    if (layout.worker_bits == 0 || source == WorkerSource::none || source == WorkerSource::conflict)
        return std::nullopt;
    if (source != WorkerSource::lease)
        return worker_field(layout, configured_id());
    const auto lease = shared_state().lease.lease();
    if (!lease || !splits_like_leases(layout))
        return std::nullopt;
    return worker_field(layout, leased_id(*lease));
}

void check_worker_fits(const Layout &layout, int64 worker)
{
    check_fits(layout, "worker", layout.worker_bits, worker, nullptr);
}

} // namespace snowflake
