// The settings of the Snowflake generator.
#pragma once

#include <tuple>

#include "pg/published.h"
#include "pg/shared_memory.h"

namespace snowflake
{

constexpr int unset = -1;

enum RegressionMode { regression_continue, regression_wait, regression_error };

struct SnowflakeSettings {
    int worker_id = unset;
    int datacenter_id = unset;
    int machine_id = unset;
    int max_drift_ms = 10000;
    int max_clock_skew_ms = 1000;
    int on_clock_regression = regression_continue;
    bool has_coordinator = false;
    bool standby_ids = false;

    Millis max_drift() const { return Millis{max_drift_ms}; }

    bool operator==(const SnowflakeSettings &other) const { return fields() == other.fields(); }

private:
    std::tuple<int, int, int, int, int, int, bool, bool> fields() const
    {
        return {worker_id,         datacenter_id,       machine_id,      max_drift_ms,
                max_clock_skew_ms, on_clock_regression, has_coordinator, standby_ids};
    }
};

// The settings as this process last read them.
extern SnowflakeSettings own_snowflake_settings;

// A new edition also begins when the server loses or changes its leased worker id.
extern Shared<Published<SnowflakeSettings>> published_snowflake_settings;

// The settings as the whole server has them (see pg/published.h). The generator uses these.
inline const SnowflakeSettings &snowflake_settings()
{
    return published_snowflake_settings->current(own_snowflake_settings);
}

void define_snowflake_settings();

} // namespace snowflake
