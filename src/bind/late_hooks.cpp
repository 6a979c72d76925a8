// The hooks of a connection that has loaded the library by itself, on a server that does not
// preload it. Nothing is bound there, and nextval() stays PostgreSQL's. Only setval() and lastval()
// are served: the one must not unpark an attached sequence, and the other must not give an old key.

#include "bind/bind.h"
#include "bind/serve.h"
#include "sequence/lastval.h"

namespace snowflake
{
namespace
{

planner_hook_type next_planner;
object_access_hook_type next_object_access;
needs_fmgr_hook_type next_needs_fmgr;

PlannedStmt *plan(Query *query, const char *source, int options, ParamListInfo parameters)
{
    serve_without_preloading(query);
    return next_planner(query, source, options, parameters);
}

bool needs_fmgr(Oid function)
{
    return (next_needs_fmgr != nullptr && next_needs_fmgr(function)) ||
           must_not_be_inlined(function);
}

// This sees a lastval() that is not served, as it is compiled.
void access_object(ObjectAccessType access, Oid catalog, Oid object, int column, void *argument)
{
    if (next_object_access != nullptr)
        next_object_access(access, catalog, object, column, argument);
    if (access == OAT_FUNCTION_EXECUTE && object == F_LASTVAL)
        refuse_lastval_of_key();
}

} // namespace

void install_late_hooks()
{
    next_planner = planner_hook != nullptr ? planner_hook : standard_planner;
    planner_hook = plan;
    next_object_access = std::exchange(object_access_hook, access_object);
    next_needs_fmgr = std::exchange(needs_fmgr_hook, needs_fmgr);

    // Earlier plans are not served. Nor is the query whose planning is loading the library.
    ResetPlanCache();
    first_key_call_hook = serve_without_preloading;
}

} // namespace snowflake
