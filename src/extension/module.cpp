// Loading the library, and telling a script which release it is.

#include "bind/hooks.h"
#include "bind/new_sequences.h"
#include "pg/compat.h"
#include "segment/remote/prefetch_worker.h"
#include "segment/settings.h"
#include "segment/slot_block.h"
#include "segment/slot_directory.h"
#include "segment/standbys.h"
#include "snowflake/ceiling.h"
#include "snowflake/counter_table.h"
#include "snowflake/lease/lease_worker.h"
#include "snowflake/lease/password_masking.h"
#include "snowflake/lease/settings.h"
#include "snowflake/server_ceiling.h"
#include "snowflake/settings.h"
#include "stores/health_table.h"
#include "stores/settings.h"
#include "stores/store_call.h"

extern "C" {
#include "utils/builtins.h"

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
    static SharedPart *const shared[] = {&segment_table,  &ceilings,
                                         &prefetch_queue, &lease_state,
                                         &counter_table,  &slot_blocks,
                                         &slot_directory, &standbys,
                                         &server_ceiling, &published_snowflake_settings,
                                         &health_table,   nullptr};
    declare_shared_memory(shared);
    define_snowflake_settings();
    define_segment_settings();
    define_store_settings();
    define_lease_settings();
    define_bind_new_setting();
    reserve_setting_prefix("pg_snowflake");
    if (process_shared_preload_libraries_in_progress) {
        hold_stores_module();
        register_lease_worker();
        install_binding_hooks();
    }
}

SQL_FUNCTION(require_release)
{
    const char *wanted = text_to_cstring(PG_GETARG_TEXT_PP(0));
    if (strcmp(wanted, RELEASE) != 0)
        ereport(
            ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("another release of pg_snowflake is running in this server"),
            errdetail("This connection has loaded release %s, and needs %.16s.", RELEASE, wanted),
            errhint("Restart the server."));
    snowflake::claim_shared_memory();
    PG_RETURN_VOID();
}

// A catalog of release 1.1 names this symbol, and pg_upgrade needs it to be there. That release's
// script looks for backends from before this time, and a server that runs one release has none.
SQL_FUNCTION(library_installed_at)
{
    PG_RETURN_TIMESTAMPTZ(PgStartTime);
}
