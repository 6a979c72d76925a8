#include "server/settings.h"

#include <climits>

#include "leases/coordinator_url.h"

extern "C" {
#include "utils/timestamp.h"
}

namespace snowflake
{

Settings settings;

namespace
{

const config_enum_entry regression_modes[] = {
    {"continue", regression_continue, false},
    {"wait", regression_wait, false},
    {"error", regression_error, false},
    {nullptr, 0, false},
};

char *coordinator_text;
char *worker_pool_text;

// Until the library is loaded, any connection may set these names. PostgreSQL then rejects such
// a value. But if it came with the connection, or from ALTER ROLE or ALTER DATABASE, it has
// already displaced the server's, and the default applies instead until the next reload.
const char *displaced_setting;
TimestampTz displaced_since_reload;

const char *watch(const char *name)
{
    if (reset_source_of(name) > PGC_S_ARGV || (allow_in_parallel == 0 && IsInParallelMode())) {
        displaced_setting = name;
        displaced_since_reload = PgReloadTime;
    }
    return name;
}

bool check_coordinator(char **value, void **extra, GucSource /*source*/)
{
    return check_coordinator_url(value, extra);
}

void assign_coordinator(const char * /*value*/, void *extra)
{
    settings.coordinator = extra != nullptr ? static_cast<const char *>(extra) : "";
}

bool check_worker_pool(char **value, void ** /*extra*/, GucSource /*source*/)
{
    if (WorkerPool::parse(*value))
        return true;
    GUC_check_errdetail("Expected up to %zu rising ids or ranges of ids, such as \"0-15, 32\".",
                        WorkerPool::max_spans);
    return false;
}

void assign_worker_pool(const char *value, void * /*extra*/)
{
    settings.worker_pool = WorkerPool::parse(value).value_or(WorkerPool{});
}

void define_integer(const char *name, const char *description, int &variable, int min, int max,
                    int flags = 0)
{
    DefineCustomIntVariable(watch(name), description, nullptr, &variable, variable, min, max,
                            PGC_SIGHUP, flags | allow_in_parallel, nullptr, nullptr, nullptr);
}

} // namespace

void define_settings()
{
    constexpr int hour_ms = 3600 * 1000;

    define_integer("pg_snowflake.worker_id", "This server's worker id; -1 leaves it unset.",
                   settings.worker_id, unset, INT_MAX);
    define_integer("pg_snowflake.datacenter_id",
                   "The upper half of this server's worker id; -1 leaves it unset.",
                   settings.datacenter_id, unset, INT_MAX);
    define_integer("pg_snowflake.machine_id",
                   "The lower half of this server's worker id; -1 leaves it unset.",
                   settings.machine_id, unset, INT_MAX);
    define_integer("pg_snowflake.max_drift", "How far ahead of the clock IDs may borrow time.",
                   settings.max_drift_ms, 0, INT_MAX, GUC_UNIT_MS);
    DefineCustomEnumVariable(watch("pg_snowflake.on_clock_regression"),
                             "What generating an ID does while the clock is behind.", nullptr,
                             &settings.on_clock_regression, settings.on_clock_regression,
                             regression_modes, PGC_SIGHUP, allow_in_parallel, nullptr, nullptr,
                             nullptr);
    define_integer("pg_snowflake.segment_max_range",
                   "The most values of a sequence that are reserved at once.",
                   settings.segment_max_range, 1, 1000000000);

    DefineCustomStringVariable(
        watch(coordinator_setting), "The URL of the store from which to lease a worker id.",
        nullptr, &coordinator_text, "", PGC_SIGHUP, GUC_SUPERUSER_ONLY | allow_in_parallel,
        check_coordinator, assign_coordinator, nullptr);
    DefineCustomStringVariable(watch("pg_snowflake.worker_pool"),
                               "The worker ids that this server may lease.", nullptr,
                               &worker_pool_text, "0-1023", PGC_SIGHUP, allow_in_parallel,
                               check_worker_pool, assign_worker_pool, nullptr);
    DefineCustomBoolVariable(watch("pg_snowflake.worker_reuse"),
                             "Whether a worker id that has been used may be leased again.", nullptr,
                             &settings.worker_reuse, settings.worker_reuse, PGC_SIGHUP,
                             allow_in_parallel, nullptr, nullptr, nullptr);
    define_integer("pg_snowflake.lease_window", "How much ID time is leased at once.",
                   settings.lease_window_ms, 100, hour_ms, GUC_UNIT_MS);

    reserve_setting_prefix("pg_snowflake");
}

void require_server_settings()
{
    if (unlikely(displaced_setting != nullptr) && displaced_since_reload == PgReloadTime)
        ereport(ERROR, errcode(ERRCODE_CANT_CHANGE_RUNTIME_PARAM),
                errmsg("this connection does not have the server's value of %s", displaced_setting),
                errhint("Remove it from the connection's options, and from those of the role and "
                        "the database, and connect again."));
}

} // namespace snowflake
