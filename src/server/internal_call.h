// Putting a call of one of our internal functions in the place of what the user wrote.
#pragma once

#include "server/compat.h"

namespace snowflake
{

// InvalidOid if the schema has no function of exactly this name and these argument types.
Oid find_function(Oid schema, const char *name, const Oid *types, int count);

inline Oid find_function(Oid schema, const char *name, std::initializer_list<Oid> types)
{
    return find_function(schema, name, types.begin(), static_cast<int>(types.size()));
}

// It adds a last argument of type internal, which keeps such a function out of SQL's reach.
FuncExpr *make_internal_call(Oid function, Oid result_type, List *arguments);
FuncExpr *make_internal_call(Oid function, Oid result_type,
                             std::initializer_list<void *> arguments);

// The executor checks only the function that it calls. This is for the one that the user wrote.
void require_function_execute(Oid function);

} // namespace snowflake
