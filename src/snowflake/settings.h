// The settings of the Snowflake generator.
#pragma once

namespace snowflake
{

constexpr int unset = -1;

enum RegressionMode { regression_continue, regression_wait, regression_error };

struct SnowflakeSettings {
    int worker_id = unset;
    int datacenter_id = unset;
    int machine_id = unset;
    int max_drift_ms = 10000;
    int on_clock_regression = regression_continue;
};

extern SnowflakeSettings snowflake_settings;

void define_snowflake_settings();

} // namespace snowflake
