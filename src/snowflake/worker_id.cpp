#include "snowflake/worker_id.h"

#include <climits>

#include "core/lease.h"
#include "core/text.h"
#include "pg/alter_system.h"
#include "sequence/cluster.h"
#include "snowflake/layout_type.h"

namespace snowflake
{

SnowflakeSettings own_snowflake_settings;
Shared<Published<SnowflakeSettings>> published_snowflake_settings{"snowflake settings"};
const LeaseHooks *lease_hooks;

namespace
{

// The value of an id that was invalid when the library was loaded. PostgreSQL would fall back to
// the default, and a server without its datacenter_id would lease the ids of another datacenter.
constexpr int invalid = -2;

// An id is a text setting, because PostgreSQL would read the 010 in a host's name as 8. Reading it
// as 10 instead could give this server the id that another has from 012 under release 1.1.
const char *problem_of_id(const char *value, int &id)
{
    std::string_view digits = trim(value);
    take_one_of(digits, "+");
    const int64 decimal = parse_integer(digits, 0, INT_MAX).value_or(0);
    const bool is_number = parse_int(value, &id, 0, nullptr) && id >= unset;
    if (decimal >= 8 && digits[0] == '0')
        return psprintf(
            "A leading zero can mean octal. Write %lld%s.", static_cast<long long>(decimal),
            is_number ? psprintf(", or %d to keep the id that earlier releases read", id) : "");
    return is_number ? nullptr : "An id is a number from 0 up, or -1 for none.";
}

bool check_id(char **value, void ** /*extra*/, GucSource /*source*/)
{
    int id = 0;
    const char *problem = problem_of_id(*value, id);
    if (problem == nullptr || is_defining_setting() || IsParallelWorker())
        return true;
    GUC_check_errdetail("%s", problem);
    return false;
}

template <int SnowflakeSettings::*field>
void define_id_setting(const char *name, const char *description)
{
    static char *text;
    define_text_setting(name, description, text, "-1", check_id, [](const char *value, void *) {
        if (int &id = own_snowflake_settings.*field; problem_of_id(value, id) != nullptr)
            id = invalid;
    });
}

const char *invalid_id_setting(const SnowflakeSettings &settings)
{
    return settings.worker_id == invalid       ? "pg_snowflake.worker_id"
           : settings.datacenter_id == invalid ? "pg_snowflake.datacenter_id"
           : settings.machine_id == invalid    ? "pg_snowflake.machine_id"
                                               : nullptr;
}

// A worker id as it was given: whole, or as the machine of a datacenter.
struct GivenId {
    int64 id;
    int64 datacenter;
    const char *setting;
};

GivenId configured_id(const SnowflakeSettings &settings)
{
    if (settings.worker_id != unset)
        return {settings.worker_id, unset, "worker_id"};
    return {settings.machine_id, settings.datacenter_id, "machine_id"};
}

GivenId leased_id(const SnowflakeSettings &settings, int64 leased)
{
    if (settings.datacenter_id == unset)
        return {leased, unset, "worker_pool"};
    return {leased % WorkerPool::machines_per_datacenter,
            leased / WorkerPool::machines_per_datacenter, "worker_pool"};
}

inline std::optional<int64> worker_field(const Layout &layout, const GivenId &given)
{
    if (given.datacenter == unset)
        return given.id <= layout.max_worker() ? std::optional{given.id} : std::nullopt;
    if (!layout.is_split() || given.datacenter > all_ones(layout.datacenter_bits) ||
        given.id > all_ones(layout.machine_bits()))
        return std::nullopt;
    return given.datacenter << layout.machine_bits() | given.id;
}

int64 require_worker_field(const Layout &layout, const GivenId &given)
{
    if (const auto worker = worker_field(layout, given))
        return *worker;

    const auto check = [&layout](const char *field, int bits, int64 id, const char *setting) {
        check_field_fits(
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

// A lease keeps other servers only from the worker id in its record, so the worker field must hold
// exactly that number. If the layout split the field in another place, the same datacenter and
// machine would give a number that another server can lease.
bool splits_like_leases(const SnowflakeSettings &settings, const Layout &layout)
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

[[noreturn]] void report_unset(const SnowflakeSettings &settings)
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
            errhint("With another number if a server has 1 already, %s",
                    how_to_set("pg_snowflake.worker_id = 1")));
}

[[noreturn]] void report_conflict(const SnowflakeSettings &settings)
{
    if (const char *name = invalid_id_setting(settings)) {
        int id = 0;
        const char *problem = problem_of_id(GetConfigOption(name, false, false), id);
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("%s has an invalid value", name),
                problem != nullptr ? errdetail("%s", problem) : 0,
                errhint("Correct it, and reload the configuration."));
    }
    ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("pg_snowflake.%s and pg_snowflake.%s are both set",
                   settings.has_coordinator       ? "coordinator"
                   : settings.machine_id != unset ? "machine_id"
                                                  : "datacenter_id",
                   settings.worker_id != unset ? "worker_id" : "machine_id"),
            errhint("Reset one of them, and reload the configuration."));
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

void define_snowflake_settings()
{
    static const config_enum_entry regression_modes[] = {
        {"continue", regression_continue, false},
        {"wait", regression_wait, false},
        {"error", regression_error, false},
        {nullptr, 0, false},
    };

    define_id_setting<&SnowflakeSettings::worker_id>(
        "pg_snowflake.worker_id", "This server's worker id; -1 leaves it unset.");
    define_id_setting<&SnowflakeSettings::datacenter_id>(
        "pg_snowflake.datacenter_id",
        "The upper half of this server's worker id; -1 leaves it unset.");
    define_id_setting<&SnowflakeSettings::machine_id>(
        "pg_snowflake.machine_id",
        "The lower half of this server's worker id; -1 leaves it unset.");

    SnowflakeSettings &own = own_snowflake_settings;
    define_integer_setting("pg_snowflake.max_drift",
                           "How far ahead of the clock IDs may borrow time.", own.max_drift_ms, 0,
                           INT_MAX, GUC_UNIT_MS);
    define_enum_setting("pg_snowflake.on_clock_regression",
                        "What generating an ID does while the clock is behind.",
                        own.on_clock_regression, regression_modes);
    define_boolean_setting("pg_snowflake.standby_ids",
                           "Whether a standby leases a worker id and generates Snowflake IDs.",
                           own.standby_ids);
}

WorkerSource worker_source(const SnowflakeSettings &settings)
{
    const bool whole = settings.worker_id != unset;
    const bool datacenter = settings.datacenter_id != unset;
    const bool machine = settings.machine_id != unset;

    if (invalid_id_setting(settings) != nullptr)
        return WorkerSource::conflict;
    if (settings.has_coordinator)
        return whole || machine ? WorkerSource::conflict : WorkerSource::lease;
    if (whole)
        return datacenter || machine ? WorkerSource::conflict : WorkerSource::whole;
    return datacenter && machine ? WorkerSource::halves : WorkerSource::none;
}

bool has_no_id(const SnowflakeSettings &settings)
{
    return settings.worker_id == unset && settings.datacenter_id == unset &&
           settings.machine_id == unset && !settings.has_coordinator;
}

std::optional<int> id_from_cluster(const SnowflakeSettings &settings)
{
    return cluster_hooks != nullptr && has_no_id(settings) ? cluster_hooks->node_number()
                                                           : std::nullopt;
}

int parse_id(const char *text)
{
    int id = unset;
    return parse_int(text, &id, 0, nullptr) && id >= 0 ? id : unset;
}

WorkerGrant worker_grant(const Layout &layout, UnixTime tick_start)
{
    const SnowflakeSettings &settings = snowflake_settings();
    const Publication::Edition edition = Published<SnowflakeSettings>::seen_edition();
    if (layout.worker_bits == 0)
        return {0, edition};

    const WorkerSource source = worker_source(settings);
    if (source == WorkerSource::none) {
        const std::optional<int> node = id_from_cluster(settings);
        if (!node)
            report_unset(settings);
        check_field_fits(layout, "worker", layout.worker_bits, *node,
                         "That is the id of this node's Citus group. Set pg_snowflake.worker_id "
                         "here to a lower number that no node has.");
        WorkerGrant grant{*node, edition};
        grant.is_of_database = true;
        return grant;
    }
    if (source == WorkerSource::conflict)
        report_conflict(settings);
    if (source != WorkerSource::lease)
        return {require_worker_field(layout, configured_id(settings)), edition};

    if (!splits_like_leases(settings, layout))
        report_other_split(layout);
    if (lease_hooks == nullptr)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("pg_snowflake.coordinator needs pg_snowflake to be preloaded"),
                errhint("Add pg_snowflake to shared_preload_libraries and restart the server."));
    WorkerGrant grant = lease_hooks->await(tick_start);
    grant.worker = require_worker_field(layout, leased_id(settings, grant.worker));
    grant.edition = edition;
    return grant;
}

LeaseStatus lease_status()
{
    return lease_hooks != nullptr ? lease_hooks->status() : LeaseStatus{"not preloaded", {}, {}};
}

std::optional<int64> current_worker(const Layout &layout)
{
    const SnowflakeSettings &settings = snowflake_settings();
    const WorkerSource source = worker_source(settings);
    if (layout.worker_bits == 0 || source == WorkerSource::conflict)
        return std::nullopt;
    if (source == WorkerSource::none) {
        const std::optional<int> node = id_from_cluster(settings);
        return node ? worker_field(layout, {*node, unset, nullptr}) : std::nullopt;
    }
    if (source != WorkerSource::lease)
        return worker_field(layout, configured_id(settings));
    const std::optional<int64> leased = lease_status().worker;
    if (!leased || !splits_like_leases(settings, layout))
        return std::nullopt;
    return worker_field(layout, leased_id(settings, *leased));
}

std::optional<int64> static_worker(const SnowflakeSettings &settings, const Layout &layout)
{
    const WorkerSource source = worker_source(settings);
    if (source != WorkerSource::whole && source != WorkerSource::halves)
        return std::nullopt;
    return worker_field(layout, configured_id(settings));
}

// The words and the code are those of PostgreSQL's own refusal.
void report_no_standby_ids(const char *command)
{
    ereport(ERROR, errcode(ERRCODE_READ_ONLY_SQL_TRANSACTION),
            XactReadOnly ? errmsg("cannot execute %s in a read-only transaction", command)
                         : errmsg("cannot execute %s during recovery", command),
            errhint("A standby generates Snowflake IDs if it has pg_snowflake.standby_ids = on "
                    "and a pg_snowflake.coordinator."));
}

WorkerGrant standby_grant(const Layout &layout, UnixTime tick_start)
{
    if (!snowflake_settings().standby_ids)
        report_no_standby_ids("snowflake_nextval()");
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
