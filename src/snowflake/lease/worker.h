// The background worker that keeps this server's lease on a worker id.
#pragma once

namespace snowflake
{

// The worker is registered even if pg_snowflake.coordinator is unset. It then idles, so that a
// reload can turn leasing on.
void register_lease_worker();

} // namespace snowflake
