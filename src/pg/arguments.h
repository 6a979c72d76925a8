// Reading SQL arguments.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

// Raises an error for a null argument. The generators are not STRICT, because a null result would
// hide the caller's mistake.
inline Datum required_argument(FunctionCallInfo fcinfo, int index, const char *name)
{
    if (unlikely(PG_ARGISNULL(index)))
        ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
                errmsg("%s must not be null", name));
    return PG_GETARG_DATUM(index);
}

inline Oid sequence_argument(FunctionCallInfo fcinfo)
{
    return DatumGetObjectId(required_argument(fcinfo, 0, "seq"));
}

int64 count_argument(FunctionCallInfo fcinfo, int index, int64 min);

// How many bytes of an invalid argument an error message quotes, as the precision for "%.*s".
int quoted_length(std::string_view argument);

} // namespace snowflake
