// The settings of leased worker ids.

#include "pg/settings.h"
#include "core/text.h"
#include "snowflake/lease/lease.h"
#include "snowflake/worker_id.h"
#include "stores/access.h"

namespace snowflake
{

LeaseSettings lease_settings;

namespace
{

constexpr const char *coordinator_setting = "pg_snowflake.coordinator";

// Why a value cannot be the coordinator. Neither text quotes the value.
struct Refusal {
    const char *detail;
    const char *hint;
};

// The adapters' module may fail to load, and an error in a check hook would end the postmaster.
UrlReport report_without_error(const char *url)
{
    MemoryContext context = CurrentMemoryContext;
    UrlReport report{};
    PG_TRY();
    {
        report = report_on_url(url);
    }
    PG_CATCH();
    {
        MemoryContextSwitchTo(context);
        report = {psprintf("The URL could not be checked: %s.", CopyErrorData()->message), false,
                  false, false};
        FlushErrorState();
    }
    PG_END_TRY();
    return report;
}

std::optional<Refusal> refusal_of(const char *value)
{
    if (trim(value).empty())
        return std::nullopt;

    constexpr const char *stores = "Use the URL of a PostgreSQL server, etcd or ZooKeeper.";
    const UrlReport url = report_without_error(value);
    if (url.has_password)
        return Refusal{"The URL contains a password, which every role can read while pg_snowflake "
                       "is not loaded.",
                       "Move the password into a file, and name that in "
                       "pg_snowflake.coordinator_password_file. An sslpassword goes into a service "
                       "file of libpq. If there is no password, write a stray \"@\" as %40."};
    if (url.problem != nullptr)
        return Refusal{url.problem, stores};
    if (!url.can_hold_leases)
        return Refusal{"Redis cannot lease worker ids: its failover loses writes.", stores};
    return std::nullopt;
}

char remedy_for_refusal[512];

// A value that is rejected while the library loads would leave the default, which means that the
// server needs no lease. It would then draw under any static worker id that it has, or advise
// setting one. So such a value is replaced by one that names no store.
constexpr std::string_view refused = "(refused)";

bool replace_with_refused(char **value)
{
    auto *text = static_cast<char *>(allocate_for_setting(refused.size() + 1));
    if (text == nullptr)
        return false;
    strlcpy(text, refused.data(), refused.size() + 1);
    free_for_setting(std::exchange(*value, text));
    return true;
}

bool check_coordinator_url(char **value, void ** /*extra*/, GucSource /*source*/)
{
    // A parallel worker is given its leader's value.
    if (InitializingParallelWorker && *value == refused)
        return true;

    const std::optional<Refusal> refusal = refusal_of(*value);
    if (!refusal)
        return true;

    // PostgreSQL's own report would repeat the value, and log the ALTER SYSTEM that has it.
    const bool is_alter_system =
        ActivePortal != nullptr && ActivePortal->commandTag == CMDTAG_ALTER_SYSTEM;
    if (!is_defining_setting() && !is_alter_system) {
        GUC_check_errmsg("invalid value for parameter \"%s\"", coordinator_setting);
        GUC_check_errdetail("%s", refusal->detail);
        GUC_check_errhint("%s", refusal->hint);
        return false;
    }
    ereport(is_defining_setting() ? LOG : ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
            errmsg("invalid value for parameter \"%s\"", coordinator_setting),
            errdetail("%s", refusal->detail), errhint("%s", refusal->hint), errhidestmt(true));

    snprintf(remedy_for_refusal, sizeof remedy_for_refusal, "%s %s Then reload the configuration.",
             refusal->detail, refusal->hint);
    return replace_with_refused(value);
}

char *coordinator_text;
char *password_file_text;
char *worker_pool_text;

void assign_coordinator(const char *value, void * /*extra*/)
{
    lease_settings.coordinator = value;
    lease_settings.refusal = value == refused ? remedy_for_refusal : nullptr;
    own_snowflake_settings.has_coordinator = !trim(value).empty();
}

void assign_password_file(const char *value, void * /*extra*/)
{
    lease_settings.password_file = trim(value);
}

bool check_worker_pool(char **value, void ** /*extra*/, GucSource /*source*/)
{
    if (WorkerPool::parse(*value))
        return true;
    // The standard message would repeat a value of any length.
    GUC_check_errmsg("invalid value for parameter \"pg_snowflake.worker_pool\"");
    GUC_check_errdetail("Expected up to %zu rising ids or ranges of ids, such as \"0-15, 32\".",
                        WorkerPool::max_spans);
    return false;
}

void assign_worker_pool(const char *value, void * /*extra*/)
{
    lease_settings.worker_pool = WorkerPool::parse(value).value_or(WorkerPool{});
}

} // namespace

void define_lease_settings()
{
    constexpr int hour_ms = 3600 * 1000;

    define_text_setting(coordinator_setting,
                        "The URL of the store from which to lease a worker id.", coordinator_text,
                        "", check_coordinator_url, assign_coordinator, GUC_SUPERUSER_ONLY);
    define_text_setting("pg_snowflake.coordinator_password_file",
                        "The file that holds the lease store's password.", password_file_text, "",
                        nullptr, assign_password_file, GUC_SUPERUSER_ONLY);
    define_boolean_setting("pg_snowflake.coordinator_allow_unsafe",
                           "Whether to lease from a store that can lose acknowledged writes.",
                           lease_settings.allow_unsafe);
    define_text_setting("pg_snowflake.worker_pool", "The worker ids that this server may lease.",
                        worker_pool_text, "0-1023", check_worker_pool, assign_worker_pool);
    define_boolean_setting("pg_snowflake.worker_reuse",
                           "Whether a worker id that has been used may be leased again.",
                           lease_settings.worker_reuse);
    define_integer_setting("pg_snowflake.lease_window", "How much ID time is leased at once.",
                           lease_settings.window_ms, 100, hour_ms, GUC_UNIT_MS);
}

} // namespace snowflake
