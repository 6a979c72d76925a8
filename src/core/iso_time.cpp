#include "core/iso_time.h"

#include <cstdio>
#include <ctime>

#include "core/text.h"

namespace snowflake
{
namespace
{

constexpr std::string_view digits = "0123456789";

bool take_number(std::string_view &text, size_t width, int max, int &number)
{
    if (text.size() < width || text.find_first_not_of(digits) < width)
        return false;
    const auto value = parse_integer(text.substr(0, width), 0, max);
    text.remove_prefix(width);
    number = static_cast<int>(value.value_or(0));
    return value.has_value();
}

std::optional<UnixTime> take_date(std::string_view &text)
{
    int year = 0, month = 0, day = 0;
    if (!take_number(text, 4, 9999, year) || !take_one_of(text, "-") ||
        !take_number(text, 2, 12, month) || !take_one_of(text, "-") ||
        !take_number(text, 2, 31, day))
        return std::nullopt;

    std::tm date{};
    date.tm_year = year - 1900;
    date.tm_mon = month - 1;
    date.tm_mday = day;
    const std::chrono::seconds since_1970{timegm(&date)};

    // timegm() carries a day that does not exist over into another month.
    if (date.tm_mon != month - 1)
        return std::nullopt;
    return UnixTime{since_1970};
}

std::optional<Millis> take_time_of_day(std::string_view &text)
{
    int hour = 0, minute = 0, second = 0, millisecond = 0;
    if (!take_number(text, 2, 23, hour) || !take_one_of(text, ":") ||
        !take_number(text, 2, 59, minute))
        return std::nullopt;
    if (take_one_of(text, ":")) {
        if (!take_number(text, 2, 59, second))
            return std::nullopt;
        if (take_one_of(text, ".")) {
            int digit = 0;
            for (int weight = 100; weight > 0 && take_number(text, 1, 9, digit); weight /= 10)
                millisecond += digit * weight;
            skip_any_of(text, "0");
        }
    }
    return Millis{((hour * 60 + minute) * 60 + second) * 1000 + millisecond};
}

std::optional<Millis> take_offset(std::string_view &text)
{
    skip_any_of(text, spaces);
    if (equals_ignoring_case(text, "UTC") || equals_ignoring_case(text, "GMT"))
        text = {};
    if (text.empty() || take_one_of(text, "Zz"))
        return Millis{0};

    const int sign = text.front() == '-' ? -1 : 1;
    int hours = 0, minutes = 0;
    if (!take_one_of(text, "+-") || !take_number(text, 2, 23, hours))
        return std::nullopt;
    if ((take_one_of(text, ":") || !text.empty()) && !take_number(text, 2, 59, minutes))
        return std::nullopt;
    return std::chrono::minutes{sign * (hours * 60 + minutes)};
}

} // namespace

std::optional<UnixTime> parse_iso_time(std::string_view text)
{
    const auto date = take_date(text);
    std::optional<Millis> time_of_day = Millis{0};
    skip_any_of(text, spaces);
    if (take_one_of(text, "Tt") || text.find_first_of(digits) == 0)
        time_of_day = take_time_of_day(text);
    const auto offset = take_offset(text);
    if (!date || !time_of_day || !offset || !text.empty())
        return std::nullopt;

    const UnixTime time = *date + *time_of_day - *offset;
    if (time < min_iso_time || time > max_iso_time)
        return std::nullopt;
    return time;
}

std::array<char, 48> format_iso_time(UnixTime time)
{
    const auto whole = std::chrono::floor<std::chrono::seconds>(time);
    const std::time_t seconds = whole.time_since_epoch().count();
    const int millisecond = static_cast<int>((time - whole).count());
    std::tm utc{};
    gmtime_r(&seconds, &utc);

    std::array<char, 48> text{};
    int length = std::snprintf(text.data(), text.size(), "%04d-%02d-%02d", utc.tm_year + 1900,
                               utc.tm_mon + 1, utc.tm_mday);
    if (to_unix_ms(time) % 86400000 == 0)
        return text;
    length += static_cast<int>(std::strftime(&text[length], text.size() - length, "T%T", &utc));
    if (millisecond != 0)
        length += std::snprintf(&text[length], text.size() - length, ".%03d", millisecond);
    text[length] = 'Z';
    return text;
}

} // namespace snowflake
