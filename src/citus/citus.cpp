#include "citus/citus.h"

#include "citus/metadata.h"

namespace snowflake::citus
{
namespace
{

planner_hook_type next_planner;
object_access_hook_type next_object_access;

// The other arguments differ between versions.
template <typename... Rest>
PlannedStmt *plan(Query *query, Rest... rest)
{
    keep_draws_here(*query);
    return next_planner(query, rest...);
}

void access_object(ObjectAccessType access, Oid catalog, Oid object, int column, void *argument)
{
    if (next_object_access != nullptr)
        next_object_access(access, catalog, object, column, argument);
    if (column == 0)
        object_accessed(access, catalog, object);
}

} // namespace

// Citus insists on being the first library, so its hooks are there by now.
void install_hooks()
{
    if (planner_hook == nullptr || GetConfigOption("citus.version", true, false) == nullptr)
        return;

    static constexpr ClusterHooks hooks{
        [] { return membership().group; },
        is_internal_connection,
        has_copies,
        check_worker_id,
        note_rewrite,
        check_draw,
        check_binder,
        bind_copies,
        before_utility,
        after_utility,
    };
    cluster_hooks = &hooks;
    watch_membership();
    next_planner = planner_hook;
    planner_hook = plan;
    if (process_shared_preload_libraries_in_progress)
        next_object_access = std::exchange(object_access_hook, access_object);
}

} // namespace snowflake::citus
