// The background worker that keeps this server's lease on a worker id.
#pragma once

#include "snowflake/lease/lease_state.h"

namespace snowflake
{

// The worker is registered even if pg_snowflake.coordinator is unset. It then idles, so that a
// reload can turn leasing on.
void register_lease_worker();

// False unless the library was preloaded.
bool has_lease_worker();

// What to do about the trouble that the worker reports.
const char *hint_for(const LeaseReport &report);

} // namespace snowflake
