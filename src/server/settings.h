// The pg_snowflake.* settings. All change on reload only.
#pragma once

#include "core/worker_pool.h"
#include "server/compat.h"

namespace snowflake
{

constexpr int unset = -1;

enum RegressionMode { regression_continue, regression_wait, regression_error };

struct Settings {
    int worker_id = unset;
    int datacenter_id = unset;
    int machine_id = unset;
    int max_drift_ms = 10000;
    int on_clock_regression = regression_continue;
    int segment_max_range = 1000000;
    const char *coordinator = ""; // with its password
    WorkerPool worker_pool;
    bool worker_reuse = true;
    int lease_window_ms = 10000;

    bool has_coordinator() const { return coordinator[0] != '\0'; }
};

extern Settings settings;

void define_settings();

// Raises an error if a value of the connection's own has displaced the server's.
void require_server_settings();

} // namespace snowflake
