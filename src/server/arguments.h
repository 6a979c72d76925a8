// Reading SQL arguments, and building row results.
#pragma once

#include "core/layout.h"
#include "server/compat.h"

extern "C" {
#include "access/htup_details.h"
#include "funcapi.h"
}

namespace snowflake
{

// For functions that are not STRICT, because a NULL key would hide the mistake.
inline Datum required_argument(FunctionCallInfo fcinfo, int index, const char *name)
{
    if (unlikely(PG_ARGISNULL(index)))
        ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
                errmsg("%s must not be null", name));
    return PG_GETARG_DATUM(index);
}

inline const Layout &layout_argument(FunctionCallInfo fcinfo, int index)
{
    return *reinterpret_cast<const Layout *>(
        DatumGetPointer(required_argument(fcinfo, index, "layout")));
}

inline Oid sequence_argument(FunctionCallInfo fcinfo)
{
    return DatumGetObjectId(required_argument(fcinfo, 0, "seq"));
}

int64 count_argument(FunctionCallInfo fcinfo, int index, int64 min);

// An ID that is not negative and, if a layout is given, has no bits above its fields.
int64 id_argument(FunctionCallInfo fcinfo, int index, const Layout *layout);

// One row of a function's result, filled column by column.
class Row
{
public:
    Row &add(Datum value, bool is_present = true)
    {
        values_[count_] = value;
        nulls_[count_++] = !is_present;
        return *this;
    }

    Row &add_bigint(std::optional<int64> value)
    {
        return add(Int64GetDatum(value.value_or(0)), value.has_value());
    }

    Row &add_text(const char *text);
    Row &add_interval(Millis duration);

    // As the result of a function with OUT parameters.
    Datum to_datum(FunctionCallInfo fcinfo);

    // As one more row of a function that has called begin_table().
    void append_to_table(FunctionCallInfo fcinfo);

private:
    std::array<Datum, 12> values_{};
    std::array<bool, 12> nulls_{};
    size_t count_ = 0;
};

void begin_table(FunctionCallInfo fcinfo);

} // namespace snowflake
