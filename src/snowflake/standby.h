// Generating Snowflake IDs on a standby.
//
// A standby can write no ceiling. It needs none while it has a lease, because the store gives each
// window of a worker id only once, whatever becomes of the server.
#pragma once

#include "snowflake/worker_id.h"

namespace snowflake
{

// Whether this transaction must draw as a standby does. That includes a transaction that began
// before a promotion, since it still cannot write. Raises an error if it may not draw at all.
bool draws_as_standby(const char *command);

// As worker_grant(), but it raises an error instead of giving a worker id that is not leased.
WorkerGrant standby_grant(const Layout &layout, UnixTime tick_start);

} // namespace snowflake
