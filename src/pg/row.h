// Building the rows that a function returns.
#pragma once

#include "core/clock.h"
#include "pg/compat.h"

extern "C" {
#include "access/htup_details.h"
#include "funcapi.h"
}

namespace snowflake
{

// One row of a function's result, filled column by column.
class Row
{
public:
    Row &add(Datum value, bool is_present = true)
    {
        Assert(count_ < values_.size());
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
