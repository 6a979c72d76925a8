// What the extension's two background workers have in common. Neither joins a database.
#pragma once

#include "pg/compat.h"

extern "C" {
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
}

namespace snowflake
{

BackgroundWorker describe_worker(const char *name, const char *function, int restart_seconds);

// Installs the signal handlers, and makes the worker show in pg_stat_activity.
void start_worker();

// Reloads the settings if asked to, and frees what the last turn allocated. Returns false when
// the worker should exit.
bool begin_turn();

} // namespace snowflake
