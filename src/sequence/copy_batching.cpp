#include "sequence/copy_batching.h"

#include "pg/internal_call.h"

extern "C" {
#include "catalog/objectaccess.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/supportnodes.h"
#include "utils/lsyscache.h"
}

namespace snowflake
{
namespace
{

Oid find_twin(Oid generator, Oid schema, const char *name)
{
    Oid *types = nullptr;
    int count = 0;
    get_func_signature(generator, &types, &count);
    types = static_cast<Oid *>(repalloc(types, (count + 2) * sizeof(Oid)));
    types[count] = OIDOID;
    types[count + 1] = INTERNALOID;
    const Oid found = find_function(schema, psprintf("%s_for_copy", name), types, count + 2);
    // A catalog of release 1.1 has the other name.
    return OidIsValid(found) ? found
                             : find_function(schema, psprintf("%s_twin", name), types, count + 2);
}

// Wraps the call as COALESCE(call, a NextValueExpr). A twin never returns null, so the second
// argument is never evaluated. But it makes the expression volatile to every test except COPY's,
// and ADD COLUMN needs that to give each row an ID of its own.
Node *keep_volatile(FuncExpr *call)
{
    NextValueExpr *unreached = makeNode(NextValueExpr);
    unreached->typeId = INT8OID;

    CoalesceExpr *whole = makeNode(CoalesceExpr);
    whole->coalescetype = INT8OID;
    whole->args = lappend(lappend(NIL, call), unreached);
    whole->location = -1;
    return reinterpret_cast<Node *>(whole);
}

} // namespace

Datum replace_by_twin(FunctionCallInfo fcinfo, const char *twin_name)
{
    // Only COPY's request, which has no planner root, gets the twin. A query keeps the call, so
    // that its plan shows what the user wrote.
    const auto *request = reinterpret_cast<SupportRequestSimplify *>(PG_GETARG_POINTER(0));
    if (!IsA(request, SupportRequestSimplify) || request->root != nullptr)
        PG_RETURN_POINTER(nullptr);

    // Without the privilege the call stays, and fails before the first row.
    const FuncExpr &call = *request->fcall;
    const Oid twin = find_twin(call.funcid, get_func_namespace(fcinfo->flinfo->fn_oid), twin_name);
    if (!OidIsValid(twin) || check_function_execute(call.funcid, GetUserId()) != ACLCHECK_OK)
        PG_RETURN_POINTER(nullptr);

    Const *generator =
        makeConst(OIDOID, -1, InvalidOid, sizeof(Oid), ObjectIdGetDatum(call.funcid), false, true);
    PG_RETURN_POINTER(
        keep_volatile(make_internal_call(twin, INT8OID, lappend(list_copy(call.args), generator))));
}

CallSite &site_of_generator(FunctionCallInfo fcinfo, int arguments)
{
    FmgrInfo &called = *fcinfo->flinfo;
    if (called.fn_extra == nullptr) {
        CallSite *site = new_call_site(fcinfo, called.fn_mcxt);
        if (const bool is_twin = PG_NARGS() > arguments; is_twin) {
            // The privilege is checked again, because a domain's constraints are simplified once
            // and then evaluated for every role.
            site->function = PG_GETARG_OID(arguments);
            require_function_execute(site->function);
            InvokeFunctionExecuteHook(site->function);
        }
        called.fn_extra = site;
    }
    return *static_cast<CallSite *>(called.fn_extra);
}

} // namespace snowflake
