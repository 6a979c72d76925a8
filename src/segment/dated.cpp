// The SQL function segment_dated(). It works out the date once a second for each set of arguments,
// and for every call only when a period is about to end.

#include <ctime>

#include "pg/function.h"
#include "segment/generator.h"
#include "sequence/call_site.h"

namespace snowflake
{
namespace
{

constexpr int argument_count = 4;

// How long time() can show the same second. It is the cheapest clock, and lags the exact one.
constexpr int64 longest_second = 2 * USECS_PER_SEC;

// A copy of a text argument. keep() returns false if the text is too long to copy.
class KeptText
{
public:
    bool keep(std::string_view text)
    {
        length_ = text.copy(bytes_.data(), bytes_.size());
        return length_ == text.size();
    }

    bool is(std::string_view text) const
    {
        return text == std::string_view{bytes_.data(), length_};
    }

private:
    std::array<char, 64> bytes_{};
    size_t length_ = 0;
};

struct Reading {
    KeptText unit;
    int digits;
    KeptText zone;
    Periods periods;
};

// The readings, and the fast paths that were opened with them, are valid while time() returns
// `second`.
time_t second;
std::array<std::optional<Reading>, 8> readings;
size_t readings_made;

const Periods *recall(std::string_view unit, int digits, std::string_view zone)
{
    if (const time_t now = time(nullptr); now != second) {
        second = now;
        readings = {};
        readings_made = 0;
        CallSite::close_fast_paths();
    }
    for (const std::optional<Reading> &reading : readings) {
        if (reading && reading->digits == digits && reading->unit.is(unit) &&
            reading->zone.is(zone))
            return &reading->periods;
    }
    return nullptr;
}

// Works out the current period, and keeps it in `readings` unless it may end within this second.
pg_noinline Periods read_date(std::string_view unit, int digits, std::string_view zone)
{
    const TimestampTz now = GetCurrentTimestamp();
    Reading reading{{}, digits, {}, Periods(unit, digits, zone, now)};
    if (Periods(unit, digits, zone, now + longest_second).current().first ==
            reading.periods.current().first &&
        reading.unit.keep(unit) && reading.zone.keep(zone))
        readings[readings_made++ % readings.size()] = reading;
    return reading.periods;
}

bool has_fixed_arguments(FunctionCallInfo fcinfo)
{
    for (int index = 0; index < argument_count; ++index) {
        if (!get_fn_expr_arg_stable(fcinfo->flinfo, index))
            return false;
    }
    return true;
}

pg_noinline Datum draw_with_checks(FunctionCallInfo fcinfo)
{
    CallSite &site = generator_site(fcinfo, argument_count);
    const Oid relid = sequence_argument(fcinfo);
    const std::string_view unit = text_argument(fcinfo, 1, "period");
    const int digits = DatumGetInt32(required_argument(fcinfo, 2, "digits"));
    const std::string_view zone = text_argument(fcinfo, 3, "zone");
    SessionSequence &sequence = SessionSequence::of(relid);

    const Periods *known = recall(unit, digits, zone);
    std::optional<Periods> fresh;
    const Periods *periods =
        known != nullptr ? known : &fresh.emplace(read_date(unit, digits, zone));
    const int64 value = next_value(site, sequence, periods);

    // The fast path looks neither at the arguments nor at the exact time. So it may stay open
    // only if the arguments cannot change and the period lasts through this second.
    if (site.has_fast_path() && (known == nullptr || !has_fixed_arguments(fcinfo)))
        site.close_fast_path();
    PG_RETURN_INT64(value);
}

} // namespace

SQL_FUNCTION(segment_dated)
{
    if (const CallSite *site = fast_site(fcinfo); site != nullptr &&
                                                  likely(time(nullptr) == second) &&
                                                  take_ready_value(site->sequence->segment))
        PG_RETURN_INT64(site->sequence->segment.last_value);
    return draw_with_checks(fcinfo);
}

SQL_FUNCTION(dated_support)
{
    return simplify_for_copy(fcinfo, "dated");
}

} // namespace snowflake
