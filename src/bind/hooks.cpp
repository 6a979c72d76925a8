// Where PostgreSQL calls into bindings. Each hook passes every call on to the one before it, so the
// order of shared_preload_libraries does not matter.

#include "bind/hooks.h"

#include "bind/arguments.h"
#include "bind/bind.h"
#include "bind/calls.h"
#include "bind/copy.h"
#include "bind/ddl.h"
#include "bind/first_binding.h"
#include "bind/inlining.h"
#include "bind/last_value.h"
#include "bind/pglogical.h"
#include "bind/replacements.h"
#include "bind/serve.h"
#include "bind/unserved.h"
#include "pg/catalog.h"
#include "sequence/cluster.h"

namespace snowflake
{
namespace
{

post_parse_analyze_hook_type next_analysis;
planner_hook_type next_planner;
ExecutorCheckPerms_hook_type next_privilege_check;
object_access_hook_type next_object_access;
needs_fmgr_hook_type next_needs_fmgr;
emit_log_hook_type next_emit_log;

// After DROP EXTENSION, no replacement answers currval() and lastval(), and PostgreSQL's own values
// are out of date. Forget both sets, so that those functions fail instead of giving an old value.
void forget_last_values()
{
    ResetSequenceCaches();
    discard_bound_values();
}

// The other arguments differ between versions.
template <typename... Rest>
PlannedStmt *plan(Query *query, Rest... rest)
{
    if (unlikely(IsBinaryUpgrade))
        serve_upgrade(*query);
    if (has_bound_values && unlikely(!can_bind()))
        forget_last_values();
    // Without the extension nothing is looked at, and so any plan may draw.
    if (may_have_replacements() || serves_calls(Effect::writes))
        query = serve_query(query);
    return next_planner(query, rest...);
}

bool needs_fmgr(Oid function)
{
    if (function >= FirstNormalObjectId)
        note_function_call();
    check_unserved_trigger(function);
    return (next_needs_fmgr != nullptr && next_needs_fmgr(function)) ||
           must_not_be_inlined(function);
}

void emit_log(ErrorData *error)
{
    explain_unserved_draw(*error);
    if (next_emit_log != nullptr)
        next_emit_log(error);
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

void access_object(ObjectAccessType access, Oid catalog, Oid object, int column, void *argument)
{
    if (next_object_access != nullptr)
        next_object_access(access, catalog, object, column, argument);

    if (access == OAT_FUNCTION_EXECUTE)
        check_unserved_call(object);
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

void run_utility(ProcessUtility_hook_type next_utility, PlannedStmt *planned, const char *source,
                 bool is_read_only, ProcessUtilityContext context, ParamListInfo parameters,
                 QueryEnvironment *environment, DestReceiver *receiver, QueryCompletion *completion)
{
    if (cluster_hooks != nullptr && !cluster_hooks->before_utility(planned->utilityStmt, source))
        return;
    check_unserved_statement(planned->utilityStmt);
    if (PlannedStmt *served = serve_arguments(planned, source); served != planned) {
        planned = served;
        is_read_only = false;
    }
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
    } else if (IsA(statement, SecLabelStmt)) {
        prepare_for_label(*castNode(SecLabelStmt, statement));
        run();
    } else {
        run();
    }
    if (cluster_hooks != nullptr)
        cluster_hooks->after_utility(statement);
}

// A library whose utility hook comes before ours may run a command itself, as TimescaleDB does with
// COPY and CREATE INDEX. It loads after all preloaded libraries, so their order cannot help. Our
// hook therefore takes a new place at the front of the chain. It cannot leave its old places, since
// other libraries hold their addresses, so those only pass the call on.
constexpr int utility_places = 4;
ProcessUtility_hook_type after_place[utility_places];
int front_place = -1;

template <int place, typename... Arguments>
void utility_at(Arguments... arguments)
{
    if (place == front_place)
        run_utility(after_place[place], arguments...);
    else
        after_place[place](arguments...);
}

void put_utility_hook_first()
{
    static constexpr ProcessUtility_hook_type hooks[utility_places] = {
        utility_at<0>, utility_at<1>, utility_at<2>, utility_at<3>};

    if (front_place == utility_places - 1 ||
        (front_place >= 0 && ProcessUtility_hook == hooks[front_place]))
        return;
    ++front_place;
    after_place[front_place] =
        ProcessUtility_hook != nullptr ? ProcessUtility_hook : standard_ProcessUtility;
    ProcessUtility_hook = hooks[front_place];
}

// TimescaleDB loads in this hook, so it may be loading for the very statement that it will run.
template <typename... Arguments>
void analyze(Arguments... arguments)
{
    if (next_analysis != nullptr)
        next_analysis(arguments...);
    put_utility_hook_first();
}

} // namespace

void install_hooks()
{
    watch_functions();
    prepare_to_serve();
    watch_pglogical();
    next_planner = planner_hook != nullptr ? planner_hook : standard_planner;
    planner_hook = plan;
    next_object_access = std::exchange(object_access_hook, access_object);
    next_needs_fmgr = std::exchange(needs_fmgr_hook, needs_fmgr);
    if (!is_preloaded) {
        ResetPlanCache(); // earlier plans are not served
        return;
    }

    put_utility_hook_first();
    next_analysis = post_parse_analyze_hook;
    post_parse_analyze_hook = analyze;
    next_privilege_check = ExecutorCheckPerms_hook;
    ExecutorCheckPerms_hook = check_privileges;
    next_emit_log = std::exchange(emit_log_hook, emit_log);

    watch_for_first_binding();
    watch_relations([](Datum, Oid) {
        note_catalog_change(); // a new label comes with no other invalidation
        ServedCopy::relation_invalidated();
    });
}

} // namespace snowflake
