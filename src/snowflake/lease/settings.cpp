#include "snowflake/lease/settings.h"

#include "pg/settings.h"
#include "snowflake/lease/coordinator_url.h"
#include "snowflake/settings.h"

namespace snowflake
{

LeaseSettings lease_settings;

namespace
{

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
