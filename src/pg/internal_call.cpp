#include "pg/internal_call.h"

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

Oid find_function(Oid schema, const char *name, const Oid *types, int count)
{
    const oidvector *arguments = buildoidvector(types, count);
    return GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(name),
                           PointerGetDatum(arguments), ObjectIdGetDatum(schema));
}

FuncExpr *make_internal_call(Oid function, Oid result_type, List *arguments)
{
    arguments =
        lappend(arguments, makeConst(INTERNALOID, -1, InvalidOid, sizeof(Datum), 0, true, true));
    return makeFuncExpr(function, result_type, arguments, InvalidOid, InvalidOid,
                        COERCE_EXPLICIT_CALL);
}

FuncExpr *make_internal_call(Oid function, Oid result_type, std::initializer_list<void *> arguments)
{
    List *list = NIL;
    for (void *argument : arguments)
        list = lappend(list, argument);
    return make_internal_call(function, result_type, list);
}

void require_function_execute(Oid function)
{
    if (const AclResult result = check_function_execute(function, GetUserId());
        result != ACLCHECK_OK)
        aclcheck_error(result, OBJECT_FUNCTION, get_func_name(function));
}

} // namespace snowflake
