#include "pg/calendar.h"

#include "core/text.h"
#include "pg/function.h"

namespace snowflake
{
namespace
{

constexpr const char *zone_hint = "Use a name from pg_timezone_names, such as Europe/Paris.";

// Whether a zone with digits is a name, or comes from someone who knows the rules of POSIX.
bool is_deliberate(std::string_view zone)
{
    for (const char *name : {"EST5EDT", "CST6CDT", "MST7MDT", "PST8PDT"}) {
        if (equals_ignoring_case(zone, name))
            return true;
    }
    constexpr std::string_view etc = "Etc/GMT+";
    if (equals_ignoring_case(zone.substr(0, etc.size() - 1), "Etc/GMT") && zone.size() > etc.size())
        return zone[etc.size()] != '0' && parse_integer(zone.substr(etc.size()), 1, 14);
    return zone.front() == '<' || zone.find(",M") != std::string_view::npos;
}

// PostgreSQL takes any other text with a number for a POSIX zone, in which a positive offset lies
// west of Greenwich.
void refuse_offset(const char *name)
{
    if (strpbrk(name, "123456789") == nullptr || is_deliberate(name))
        return;

    std::string_view rest = strpbrk(name, "0123456789");
    const std::string_view hours =
        rest.substr(0, std::min<size_t>(strspn(rest.data(), "0123456789"), 2));
    rest.remove_prefix(hours.size());
    take_one_of(rest, ":");
    const char *offset =
        psprintf("%02d:%02d", static_cast<int>(parse_integer(hours, 0, 14).value_or(8)),
                 static_cast<int>(parse_integer(rest.substr(0, 2), 0, 59).value_or(0)));
    ereport(
        ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
        errmsg("time zone \"%s\" is ambiguous", name),
        errdetail("PostgreSQL reads a positive offset as behind UTC, and ISO 8601 as ahead."),
        errhint("%s Or write '<+%s>-%s' for a zone ahead of UTC, and '<-%s>+%s' for one behind.",
                zone_hint, offset, offset, offset, offset));
}

void refuse_shared_abbreviation(const char *name)
{
    const bool is_cst = equals_ignoring_case(name, "CST");
    if (is_cst || equals_ignoring_case(name, "IST"))
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("time zone \"%s\" is ambiguous", name),
                errhint("Use a name from pg_timezone_names, such as %s.",
                        is_cst ? "America/Chicago or Asia/Shanghai"
                               : "Asia/Kolkata, Asia/Jerusalem or Europe/Dublin"));
}

} // namespace

const char *period_unit(std::string_view period)
{
    struct Spellings {
        const char *unit, *plural, *adjective;
    };
    static constexpr Spellings units[] = {
        {"hour", "hours", "hourly"},    {"day", "days", "daily"},    {"week", "weeks", "weekly"},
        {"month", "months", "monthly"}, {"year", "years", "yearly"},
    };

    period = trim(period);
    if (take_one_of(period, "1"))
        period = trim(period);
    for (const auto &[unit, plural, adjective] : units) {
        if (equals_ignoring_case(period, unit) || equals_ignoring_case(period, plural) ||
            equals_ignoring_case(period, adjective))
            return unit;
    }
    // The second is how an interval prints.
    return equals_ignoring_case(period, "annual") ? "year"
           : equals_ignoring_case(period, "mon")  ? "month"
                                                  : nullptr;
}

text *time_zone(std::string_view zone)
{
    zone = trim(zone);
    if (zone.size() > TZ_STRLEN_MAX)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("time zone \"%.*s\" is too long", quoted_length(zone), zone.data()),
                errhint("%s", zone_hint));

    char *name = pnstrdup(zone.data(), zone.size());
    if (strchr(name, '/') != nullptr) // as in "America/New York"
        std::replace(name, name + zone.size(), ' ', '_');
    refuse_offset(name);
    refuse_shared_abbreviation(name);

    // PostgreSQL's error for an unknown zone has no hint.
    text *result = cstring_to_text(name);
    ErrorContextCallback hint{error_context_stack, [](void *) { errhint("%s", zone_hint); },
                              nullptr};
    error_context_stack = &hint;
    local_time(result, 0);
    error_context_stack = hint.previous;
    return result;
}

Timestamp local_time(const text *zone, TimestampTz time)
{
    return DatumGetTimestamp(
        DirectFunctionCall2(timestamptz_zone, PointerGetDatum(zone), TimestampTzGetDatum(time)));
}

SQL_FUNCTION(period_unit)
{
    const char *unit = period_unit(text_argument(fcinfo, 0, "period"));
    if (unit == nullptr)
        PG_RETURN_NULL();
    PG_RETURN_TEXT_P(cstring_to_text(unit));
}

SQL_FUNCTION(time_zone)
{
    PG_RETURN_TEXT_P(time_zone(text_argument(fcinfo, 0, "zone")));
}

} // namespace snowflake
