#include "pg/arguments.h"

extern "C" {
#include "mb/pg_wchar.h"
}

namespace snowflake
{

int64 count_argument(FunctionCallInfo fcinfo, int index, int64 min)
{
    const int64 count = DatumGetInt64(required_argument(fcinfo, index, "n"));
    if (count < min)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("n must be at least %lld, not %lld", static_cast<long long>(min),
                       static_cast<long long>(count)));
    return count;
}

int quoted_length(std::string_view argument)
{
    return pg_mbcliplen(argument.data(), static_cast<int>(argument.size()), 60);
}

} // namespace snowflake
