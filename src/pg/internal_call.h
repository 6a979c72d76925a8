// Putting a call of one of our internal functions in the place of what the user wrote.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

// InvalidOid if the schema has no function of exactly this name and these argument types.
Oid find_function(Oid schema, const char *name, const Oid *types, int count);

inline Oid find_function(Oid schema, const char *name, std::initializer_list<Oid> types)
{
    return find_function(schema, name, types.begin(), static_cast<int>(types.size()));
}

// Builds a call with one more argument at the end, a null of type internal. A function that takes
// that type cannot be called from SQL.
FuncExpr *make_internal_call(Oid function, Oid result_type, List *arguments);
FuncExpr *make_internal_call(Oid function, Oid result_type,
                             std::initializer_list<void *> arguments);

// Checks EXECUTE on the function that the user wrote. The executor checks only the replacement that
// it calls.
void require_function_execute(Oid function);

} // namespace snowflake
