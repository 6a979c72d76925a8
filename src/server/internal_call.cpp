#include "server/internal_call.h"

extern "C" {
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
}

namespace snowflake
{

Oid find_function(Oid schema, const char *name, std::initializer_list<Oid> types)
{
    const oidvector *arguments = buildoidvector(types.begin(), static_cast<int>(types.size()));
    return GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(name),
                           PointerGetDatum(arguments), ObjectIdGetDatum(schema));
}

FuncExpr *make_internal_call(Oid function, Oid result_type, std::initializer_list<void *> arguments)
{
    List *list = NIL;
    for (void *argument : arguments)
        list = lappend(list, argument);
    list = lappend(list, makeConst(INTERNALOID, -1, InvalidOid, sizeof(Datum), 0, true, true));
    return makeFuncExpr(function, result_type, list, InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
}

void require_function_execute(Oid function)
{
    if (const AclResult result = check_function_execute(function, GetUserId());
        result != ACLCHECK_OK)
        aclcheck_error(result, OBJECT_FUNCTION, get_func_name(function));
}

} // namespace snowflake
