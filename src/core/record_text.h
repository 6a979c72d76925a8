// The text of a store's records: "format=1 name=value ...". Operators can read it with the
// store's own tools, and a reader ignores names that it does not know.
#pragma once

#include <string>

#include "core/text.h"

namespace snowflake
{

constexpr std::string_view record_format = "format=1";

inline std::string make_record(const std::string &fields)
{
    return std::string{record_format} + " " + fields;
}

// None if the field is absent or given twice, or if the record is of another format.
inline std::optional<std::string_view> record_field(std::string_view record, std::string_view name)
{
    if (take_until(record, " ") != record_format)
        return std::nullopt;
    std::optional<std::string_view> value;
    while (take_one_of(record, " ")) {
        std::string_view field = take_until(record, " ");
        if (take_until(field, "=") != name || !take_one_of(field, "="))
            continue;
        if (value)
            return std::nullopt;
        value = field;
    }
    return value;
}

inline std::optional<int64_t> record_number(std::string_view record, std::string_view name,
                                            int64_t max = INT64_MAX)
{
    return parse_integer(record_field(record, name).value_or(""), 0, max);
}

} // namespace snowflake
