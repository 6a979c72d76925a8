// ASCII scanning that, unlike <cctype>, does not depend on the locale.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string_view>

namespace snowflake
{

constexpr std::string_view spaces = " \t\n\r\f\v";

constexpr char to_lower(char c)
{
    return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
}

inline bool equals_ignoring_case(std::string_view a, std::string_view b)
{
    return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                      [](char x, char y) { return to_lower(x) == to_lower(y); });
}

inline bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names)
{
    return std::find(names.begin(), names.end(), name) != names.end();
}

inline void skip_any_of(std::string_view &text, std::string_view characters)
{
    text.remove_prefix(std::min(text.find_first_not_of(characters), text.size()));
}

// Removes and returns what comes before the first of `delimiters`, or everything.
inline std::string_view take_until(std::string_view &text, std::string_view delimiters)
{
    const std::string_view taken = text.substr(0, text.find_first_of(delimiters));
    text.remove_prefix(taken.size());
    return taken;
}

// Removes the first character if it is one of `characters`.
inline bool take_one_of(std::string_view &text, std::string_view characters)
{
    if (text.empty() || characters.find(text.front()) == std::string_view::npos)
        return false;
    text.remove_prefix(1);
    return true;
}

inline std::string_view trim(std::string_view text)
{
    skip_any_of(text, spaces);
    return text.substr(0, text.find_last_not_of(spaces) + 1);
}

// The whole text as a decimal number within [min, max].
inline std::optional<int64_t> parse_integer(std::string_view text, int64_t min, int64_t max)
{
    int64_t value = 0;
    const char *end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data(), end, value);
    if (error != std::errc{} || stop != end || value < min || value > max)
        return std::nullopt;
    return value;
}

} // namespace snowflake
