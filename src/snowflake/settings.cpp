#include "snowflake/settings.h"

#include <climits>

#include "pg/settings.h"

namespace snowflake
{

SnowflakeSettings own_snowflake_settings;
Shared<Published<SnowflakeSettings>> published_snowflake_settings;

void define_snowflake_settings()
{
    static const config_enum_entry regression_modes[] = {
        {"continue", regression_continue, false},
        {"wait", regression_wait, false},
        {"error", regression_error, false},
        {nullptr, 0, false},
    };

    SnowflakeSettings &own = own_snowflake_settings;
    define_integer_setting("pg_snowflake.worker_id", "This server's worker id; -1 leaves it unset.",
                           own.worker_id, unset, INT_MAX);
    define_integer_setting("pg_snowflake.datacenter_id",
                           "The upper half of this server's worker id; -1 leaves it unset.",
                           own.datacenter_id, unset, INT_MAX);
    define_integer_setting("pg_snowflake.machine_id",
                           "The lower half of this server's worker id; -1 leaves it unset.",
                           own.machine_id, unset, INT_MAX);
    define_integer_setting("pg_snowflake.max_drift",
                           "How far ahead of the clock IDs may borrow time.", own.max_drift_ms, 0,
                           INT_MAX, GUC_UNIT_MS);
    define_integer_setting("pg_snowflake.max_clock_skew",
                           "How far the clock of a server that this one replaces may be ahead.",
                           own.max_clock_skew_ms, 0, INT_MAX, GUC_UNIT_MS);
    define_enum_setting("pg_snowflake.on_clock_regression",
                        "What generating an ID does while the clock is behind.",
                        own.on_clock_regression, regression_modes);
    define_boolean_setting("pg_snowflake.standby_ids",
                           "Whether a standby leases a worker id and generates Snowflake IDs.",
                           own.standby_ids);
}

} // namespace snowflake
