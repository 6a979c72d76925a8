// Loading the library.

#include "bind/hooks.h"
#include "bind/new_sequences.h"
#include "extension/shared_layout.h"
#include "pg/compat.h"
#include "segment/settings.h"
#include "snowflake/lease/lease_worker.h"
#include "snowflake/lease/password_masking.h"
#include "snowflake/lease/settings.h"
#include "snowflake/settings.h"
#include "stores/settings.h"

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
