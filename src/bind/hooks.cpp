// Where PostgreSQL calls into bindings. Each hook passes every call on to the one before it, so the
// order of shared_preload_libraries does not matter.

#include "bind/bind.h"
#include "bind/calls.h"
#include "bind/copy.h"
#include "bind/ddl.h"
#include "bind/locking.h"
#include "bind/lone_insert.h"
#include "bind/replacements.h"
#include "bind/serve.h"
#include "sequence/lastval.h"
#include "sequence/session.h"

namespace snowflake
{
namespace
{

planner_hook_type next_planner;
ExecutorStart_hook_type next_executor_start;
ProcessUtility_hook_type next_utility;
ExecutorCheckPerms_hook_type next_privilege_check;
object_access_hook_type next_object_access;
needs_fmgr_hook_type next_needs_fmgr;

// After DROP EXTENSION, no replacement answers currval() and lastval(), and PostgreSQL's own values
// are out of date. Forget both sets, so that those functions fail instead of giving an old value.
void forget_last_values()
{
    ResetSequenceCaches();
    discard_bound_values();
}

PlannedStmt *plan(Query *query, const char *source, int options, ParamListInfo parameters)
{
    if (has_bound_values && unlikely(!replacements()))
        forget_last_values();
    if (may_have_replacements())
        query = serve_query(query, native_draw_of(*query, options));
    return next_planner(query, source, options, parameters);
}

void start_executor(QueryDesc *query, int flags)
{
    if ((flags & EXEC_FLAG_EXPLAIN_ONLY) == 0)
        query->plannedstmt = serve_late_if_needed(query->plannedstmt);
    next_executor_start(query, flags);
}

bool needs_fmgr(Oid function)
{
    return (next_needs_fmgr != nullptr && next_needs_fmgr(function)) ||
           must_not_be_inlined(function);
}

// The other arguments differ between versions.
template <typename... Rest>
bool check_privileges(List *range_table, Rest... rest)
{
    if (next_privilege_check != nullptr && !next_privilege_check(range_table, rest...))
        return false;
    ServedCopy::privileges_checked(range_table);
    return true;
}

// PostgreSQL is about to run one of its own sequence functions, in a call that is not served.
void guard_unserved_call(Oid function)
{
    if (function == F_NEXTVAL) {
        if (may_have_replacements() && !is_free_of_bindings())
            expect_unserved_draws();
        return;
    }

    const bool could_be_wrong = function == F_CURRVAL   ? has_bound_values
                                : function == F_LASTVAL ? is_lastval_bound()
                                                        : replacements() && has_bound_sequences();
    if (could_be_wrong)
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("%s() cannot be used here with bound sequences", get_func_name(function)),
                errdetail("pg_snowflake does not see which sequence this call is about."),
                errhint("Call it in a query, or wrap it in a function."));
    if (function == F_LASTVAL)
        refuse_lastval_of_key();
}

void access_object(ObjectAccessType access, Oid catalog, Oid object, int column, void *argument)
{
    if (next_object_access != nullptr)
        next_object_access(access, catalog, object, column, argument);

    if (access == OAT_FUNCTION_EXECUTE && is_sequence_function(object))
        guard_unserved_call(object);
    else if (catalog == RelationRelationId && column == 0)
        WatchedStatement::relation_accessed(access, object);
}

template <typename Watcher, typename Run>
void run_watched(Watcher &watcher, Run run)
{
    PG_TRY();
    {
        run();
    }
    PG_CATCH();
    {
        watcher.end();
        PG_RE_THROW();
    }
    PG_END_TRY();
    watcher.end();
}

void run_utility(PlannedStmt *planned, const char *source, bool is_read_only,
                 ProcessUtilityContext context, ParamListInfo parameters,
                 QueryEnvironment *environment, DestReceiver *receiver, QueryCompletion *completion)
{
    const auto run = [&] {
        next_utility(planned, source, is_read_only, context, parameters, environment, receiver,
                     completion);
    };
    Node *statement = planned->utilityStmt;

    if (IsA(statement, CopyStmt) && castNode(CopyStmt, statement)->is_from) {
        ServedCopy copy;
        copy.begin(castNode(CopyStmt, statement));
        run_watched(copy, run);
    } else if (WatchedStatement::is_needed_for(statement)) {
        WatchedStatement watched;
        watched.begin(statement, context == PROCESS_UTILITY_SUBCOMMAND);
        run_watched(watched, run);
        watched.succeeded();
    } else if (IsA(statement, DiscardStmt)) {
        const DiscardMode target = castNode(DiscardStmt, statement)->target;
        run();
        if (target == DISCARD_ALL || target == DISCARD_SEQUENCES)
            discard_bound_values();
    } else if (IsA(statement, CreateExtensionStmt) || IsA(statement, AlterExtensionStmt)) {
        const bool had_replacements = replacements().has_value();
        run();
        CommandCounterIncrement();
        if (!had_replacements && replacements())
            announce_extension();
    } else if (IsA(statement, SecLabelStmt)) {
        prepare_for_label(*castNode(SecLabelStmt, statement));
        run();
    } else {
        if (has_unplanned_arguments(statement) && may_have_replacements()) {
            if (std::exchange(is_read_only, false))
                planned = static_cast<PlannedStmt *>(copyObjectImpl(planned));
            serve_arguments(planned->utilityStmt, source);
        }
        run();
    }
}

} // namespace

void install_binding_hooks()
{
    enable_replacements();
    next_planner = planner_hook != nullptr ? planner_hook : standard_planner;
    planner_hook = plan;
    next_executor_start =
        ExecutorStart_hook != nullptr ? ExecutorStart_hook : standard_ExecutorStart;
    ExecutorStart_hook = start_executor;
    next_utility = ProcessUtility_hook != nullptr ? ProcessUtility_hook : standard_ProcessUtility;
    ProcessUtility_hook = run_utility;
    next_privilege_check = ExecutorCheckPerms_hook;
    ExecutorCheckPerms_hook = check_privileges;
    next_object_access = std::exchange(object_access_hook, access_object);
    next_needs_fmgr = std::exchange(needs_fmgr_hook, needs_fmgr);

    CacheRegisterRelcacheCallback(
        [](Datum, Oid relid) {
            note_catalog_change(); // a new label comes with no other invalidation
            ServedCopy::relation_invalidated();
            forget_announced_bindings(relid);
        },
        0);
}

} // namespace snowflake
