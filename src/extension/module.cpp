// Loading the library.

#include "leases/coordinator_url.h"
#include "leases/lease_worker.h"
#include "server/settings.h"

extern "C" {
PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);
}

void _PG_init(void)
{
    // This runs again if it has failed, and a hook must not come to call itself.
    if (static bool hooked; !std::exchange(hooked, true))
        snowflake::mask_coordinator_in_log();
    snowflake::define_settings();
    if (process_shared_preload_libraries_in_progress)
        snowflake::register_lease_worker();
}
