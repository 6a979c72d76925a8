// Sleeping so that pg_stat_activity shows it and a cancel ends it, and the loop of a background
// worker, which mostly sleeps. Our workers join no database.
#pragma once

#include "core/clock.h"
#include "pg/compat.h"

namespace snowflake
{

enum class WaitFor { clock, standby, lease, store, old_snapshot, widening, work };

uint32 wait_event(WaitFor reason);

// May return early. The caller must hold no lightweight lock.
void sleep_on_latch(Millis duration, WaitFor reason);

void sleep_until(Uptime end, WaitFor reason);

// One pause of a loop that polls the standbys, and longer in later rounds. The caller has to poll,
// because a standby's reply wakes only backends that are waiting to commit.
void sleep_for_standbys(int64 round);

BackgroundWorker describe_worker(const char *name, const char *function, int restart_seconds);

// Installs the signal handlers, and makes the worker show in pg_stat_activity.
void start_worker();

// Reloads the settings if asked to, and frees what the last turn allocated. Returns false when
// the worker should exit.
bool begin_turn();

} // namespace snowflake
