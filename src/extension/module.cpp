// Loading the library, and telling a script which release it is.

#include "bind/hooks.h"
#include "bind/rule.h"
#include "citus/citus.h"
#include "segment/cache.h"
#include "segment/remote/claim.h"
#include "sequence/session.h"
#include "sequence/takeover.h"
#include "snowflake/lease/lease.h"
#include "snowflake/source.h"
#include "stores/access.h"

extern "C" {
PG_MODULE_MAGIC;
}

namespace snowflake
{

extern "C" PGDLLEXPORT void _PG_init()
{
    define_snowflake_settings();
    define_segment_settings();
    define_store_settings();
    define_lease_settings();
    define_bind_new_setting();
    watch_for_takeovers();
    reserve_setting_prefix("pg_snowflake");

    watch_catalogs();
    watch_callers();
    remote_claim_hook = claim_remote;
    ask_sources_hook = ask_sources;
    if (process_shared_preload_libraries_in_progress) {
        hold_stores_module();
        register_lease_worker();
    }
    citus::install_hooks();
    install_hooks();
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
    claim_shared_memory();

    // From now on, a copy of this data directory can be told from the original.
    last_takeover();
    PG_RETURN_VOID();
}

// A catalog of release 1.1 names this symbol, and pg_upgrade needs it to be there. That release's
// script looks for backends from before this time, and a server that runs one release has none.
SQL_FUNCTION(library_installed_at)
{
    PG_RETURN_TIMESTAMPTZ(PgStartTime);
}

} // namespace snowflake
