#include "snowflake/settings.h"

#include <climits>

#include "server/settings.h"

namespace snowflake
{

SnowflakeSettings snowflake_settings;

void define_snowflake_settings()
{
    static const config_enum_entry regression_modes[] = {
        {"continue", regression_continue, false},
        {"wait", regression_wait, false},
        {"error", regression_error, false},
        {nullptr, 0, false},
    };

    define_integer_setting("pg_snowflake.worker_id", "This server's worker id; -1 leaves it unset.",
                           snowflake_settings.worker_id, unset, INT_MAX);
    define_integer_setting("pg_snowflake.datacenter_id",
                           "The upper half of this server's worker id; -1 leaves it unset.",
                           snowflake_settings.datacenter_id, unset, INT_MAX);
    define_integer_setting("pg_snowflake.machine_id",
                           "The lower half of this server's worker id; -1 leaves it unset.",
                           snowflake_settings.machine_id, unset, INT_MAX);
    define_integer_setting("pg_snowflake.max_drift",
                           "How far ahead of the clock IDs may borrow time.",
                           snowflake_settings.max_drift_ms, 0, INT_MAX, GUC_UNIT_MS);
    define_enum_setting("pg_snowflake.on_clock_regression",
                        "What generating an ID does while the clock is behind.",
                        snowflake_settings.on_clock_regression, regression_modes);
}

} // namespace snowflake
