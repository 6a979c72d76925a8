// Loading the library.

#include "bindings/hooks.h"
#include "bindings/new_sequences.h"
#include "extension/shared_layout.h"
#include "leases/lease_worker.h"
#include "leases/password_masking.h"
#include "leases/settings.h"
#include "segments/settings.h"
#include "server/compat.h"
#include "snowflake/settings.h"
#include "store_access/settings.h"

extern "C" {
PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);
}

void _PG_init(void)
{
    using namespace snowflake;

    // PostgreSQL calls _PG_init() again after it has failed. A hook that was installed twice would
    // call itself.
    if (static bool hooked; !std::exchange(hooked, true))
        mask_coordinator_in_log();
    declare_shared_layout();
    define_snowflake_settings();
    define_segment_settings();
    define_store_settings();
    define_lease_settings();
    define_bind_new_setting();
    reserve_setting_prefix("pg_snowflake");
    if (process_shared_preload_libraries_in_progress) {
        register_lease_worker();
        install_binding_hooks();
    }
}
