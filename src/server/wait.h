// Sleeping so that pg_stat_activity shows it, and a cancel or a timeout ends it.
#pragma once

#include "core/clock.h"
#include "server/compat.h"

namespace snowflake
{

enum class WaitFor { clock, standby, lease, store, old_snapshot, work };

uint32 wait_event(WaitFor reason);

// May return early. The caller must hold no lightweight lock.
void sleep_on_latch(Millis duration, WaitFor reason);

// Standbys wake nobody but a committing backend, so others look again, less often in each round.
void sleep_for_standbys(int64 round);

} // namespace snowflake
