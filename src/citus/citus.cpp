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
    if (IsBinaryUpgrade || column != 0)
        return;
    if (access == OAT_DROP && catalog == RelationRelationId && is_replaying())
        relation_dropped_on_worker(object);
    else if (access == OAT_POST_CREATE && catalog == TriggerRelationId && membership().group == 0)
        trigger_created(object);
}

// Other statements may come while the transaction has failed, and no catalog can be read.
bool may_affect_bindings(const Node *statement)
{
    return !IsBinaryUpgrade && (IsA(statement, AlterSeqStmt) || IsA(statement, AlterTableStmt) ||
                                IsA(statement, CreateStmt) || IsA(statement, SecLabelStmt));
}

bool before_utility(Node *statement, const char *source)
{
    if (!may_affect_bindings(statement))
        return true;
    if (membership().group == 0)
        before_coordinators_statement(statement, source);
    return lets_worker_run(statement, source);
}

void after_utility(Node *statement)
{
    if (!may_affect_bindings(statement))
        return;
    if (is_replaying())
        after_workers_statement(statement);
    else if (membership().group == 0)
        after_coordinators_statement(statement);
}

} // namespace

// Citus insists on being the first library, so its hooks are there by now.
void install_hooks()
{
    if (planner_hook == nullptr || GetConfigOption("citus.version", true, false) == nullptr)
        return;

    static constexpr ClusterHooks hooks{
        [] { return membership().group; },
        is_replaying,
        is_citus_table,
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
