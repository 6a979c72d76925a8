// Seeing off the plans that were made before the extension existed.
//
// They are not served, and would fail on a sealed sequence. A connection reads the news of the
// extension only when it starts a transaction or takes a new lock, so one that is idle in a
// transaction has to be told. A statement that was running by then has an older snapshot.
#pragma once

#include "bindings/stand_ins.h"

namespace snowflake
{

// Makes the database's idle connections read the news when this transaction has ended.
void announce_extension();

// Waits for the transactions whose snapshots are no newer than `installer`, within lock_timeout.
// The caller holds a lock on the extension.
void wait_for_old_plans(const StandIns &functions, TransactionId installer);

} // namespace snowflake
