// Sleeping so that pg_stat_activity shows it, and a cancel or a timeout ends it.
#pragma once

#include "core/clock.h"
#include "pg/compat.h"

namespace snowflake
{

enum class WaitFor { clock, standby, lease, store, old_snapshot, work };

uint32 wait_event(WaitFor reason);

// May return early. The caller must hold no lightweight lock.
void sleep_on_latch(Millis duration, WaitFor reason);

// One pause of a loop that polls the standbys, and longer in later rounds. The caller has to poll,
// because a standby's reply wakes only backends that are waiting to commit.
void sleep_for_standbys(int64 round);

} // namespace snowflake
