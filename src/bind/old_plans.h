// Waiting until no plan from before the extension existed can still run.
//
// Such plans are not served, and would fail on a sealed sequence. A connection processes the
// invalidations from CREATE EXTENSION only when it starts a transaction or takes a new lock, so one
// that is idle in a transaction has to be signalled. A statement that was already running cannot
// plan again, and is recognised by its older snapshot.
#pragma once

#include "bind/stand_ins.h"

namespace snowflake
{

// Makes the database's idle connections process their invalidations when this transaction has
// ended.
void announce_extension();

// Waits for the transactions whose snapshots are no newer than `installer`, within lock_timeout.
// The caller holds a lock on the extension.
void wait_for_old_plans(const StandIns &functions, TransactionId installer);

} // namespace snowflake
