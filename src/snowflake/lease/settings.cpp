// The settings of leased worker ids, and keeping the coordinator's password from being shown.

#include "pg/settings.h"
#include "core/text.h"
#include "core/url_secrets.h"
#include "snowflake/lease/lease.h"
#include "snowflake/worker_id.h"
#include "stores/access.h"

namespace snowflake
{

LeaseSettings lease_settings;

namespace
{

constexpr const char *coordinator_setting = "pg_snowflake.coordinator";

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

// Masks the password in `value`, which is what SHOW and pg_settings give, and puts the whole URL in
// `extra`.
bool check_coordinator_url(char **value, void **extra, GucSource /*source*/)
{
    if (trim(*value).empty())
        return true;

    const UrlReport url = report_without_error(*value);
    if (url.problem != nullptr || !url.can_hold_leases) {
        // The standard message would repeat the value.
        GUC_check_errmsg("invalid value for parameter \"%s\"", coordinator_setting);
        GUC_check_errdetail("%s",
                            url.problem != nullptr
                                ? url.problem
                                : "Redis cannot lease worker ids: its failover loses writes.");
        GUC_check_errhint("Use a postgresql://, etcd://, etcds:// or zookeeper:// URL.");
        return false;
    }

    const size_t size = strlen(*value) + 1;
    *extra = allocate_for_setting(size);
    if (*extra == nullptr)
        return false;
    memcpy(*extra, *value, size);
    mask_passwords(*value);
    return true;
}

emit_log_hook_type previous_log_hook;

// In SQL, each half of the name can have any case, and quotes of its own.
bool names_setting(const char *text)
{
    const char *prefix = text != nullptr ? strcasestr(text, "pg_snowflake") : nullptr;
    return prefix != nullptr && strcasestr(prefix, "coordinator") != nullptr;
}

// Whether the statement may be kept out of the log. An ordinary role must not achieve that by
// naming the setting in a comment. Such a role may have been granted ALTER SYSTEM, which is safe to
// hide: it fails if another statement is sent with it.
bool may_hide(const char *statement)
{
    constexpr std::string_view command = "ALTER SYSTEM";
    const char *is_superuser = GetConfigOption("is_superuser", true, false);
    return (is_superuser != nullptr && strcmp(is_superuser, "on") == 0) ||
           pg_strncasecmp(trim(statement).data(), command.data(), command.size()) == 0;
}

// PostgreSQL would log a changed setting's new value, and the text of a statement that failed.
void mask_log_entry(ErrorData *entry)
{
    const char *statement = debug_query_string;
    if (statement != nullptr ? names_setting(statement) && may_hide(statement)
                             : names_setting(entry->message)) {
        entry->hide_stmt = true;
        if (entry->message != nullptr)
            mask_possible_passwords(entry->message);
    }
    if (previous_log_hook != nullptr)
        previous_log_hook(entry);
}

char *coordinator_text;
char *worker_pool_text;

void assign_coordinator(const char * /*value*/, void *extra)
{
    lease_settings.coordinator = extra != nullptr ? static_cast<const char *>(extra) : "";
    own_snowflake_settings.has_coordinator = lease_settings.coordinator[0] != '\0';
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
    lease_settings.worker_pool = WorkerPool::parse(value).value_or(WorkerPool{});
}

} // namespace

void define_lease_settings()
{
    constexpr int hour_ms = 3600 * 1000;

    // PostgreSQL calls _PG_init() again after it has failed. A hook that was installed twice would
    // call itself.
    if (static bool is_hooked; !std::exchange(is_hooked, true))
        previous_log_hook = std::exchange(emit_log_hook, mask_log_entry);

    define_text_setting(coordinator_setting,
                        "The URL of the store from which to lease a worker id.", coordinator_text,
                        "", check_coordinator_url, assign_coordinator, GUC_SUPERUSER_ONLY);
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
