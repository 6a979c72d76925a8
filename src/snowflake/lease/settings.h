// The settings of leased worker ids, and keeping the coordinator's password from being shown.
#pragma once

#include "core/worker_pool.h"
#include "pg/compat.h"

namespace snowflake
{

struct LeaseSettings {
    const char *coordinator = ""; // with its password
    WorkerPool worker_pool;
    bool allow_unsafe = false;
    bool worker_reuse = true;
    int window_ms = 10000;
};

extern LeaseSettings lease_settings;

void define_lease_settings();

} // namespace snowflake
