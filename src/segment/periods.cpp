#include "segment/periods.h"

#include "core/text.h"
#include "pg/calendar.h"
#include "pg/clock.h"
#include "pg/function.h"
#include "pg/spi.h"
#include "sequence/cluster.h"
#include "sequence/label.h"
#include "sequence/takeover.h"

namespace snowflake
{
namespace
{

constexpr std::array<const char *, 3> unit_names{"year", "month", "day"};

// A bigint has 19 digits, of which the year takes four. With all 19 in use, the numbers of the year
// 9223 would overflow.
constexpr int digits_after_year = 15;
constexpr int last_year = 9222;

// That removes the mark and changes nothing else. Unlike a setval(), it waits for the transactions
// that have drawn.
constexpr const char *how_to_unmark = "run ALTER SEQUENCE ... NO CYCLE on it first";

// A zone's offsets in the January and the July of 2025, in minutes and 16 bits each.
int64 identify_zone(const text *zone)
{
    int64 offsets = 0;
    for (const int month : {1, 7}) {
        const TimestampTz time = (date2j(2025, month, 15) - POSTGRES_EPOCH_JDATE) * USECS_PER_DAY;
        offsets =
            offsets << 16 | static_cast<uint16>((local_time(zone, time) - time) / USECS_PER_MINUTE);
    }
    return offsets;
}

// The low 40 bits of a mark are Periods::mark(). Above them is the highest count of any period,
// rounded up to six significant bits and their shift.
constexpr int peak_shift = 40;

int64 arguments_in(int64 mark)
{
    return mark & ((int64{1} << peak_shift) - 1);
}

int64 peak_in(int64 mark)
{
    return (mark >> peak_shift & 63) << (mark >> (peak_shift + 6));
}

int64 mark_of_peak(int64 count)
{
    int64 shift = 0;
    for (; count > 63; ++shift)
        count = (count + 1) / 2;
    return (shift << 6 | count) << peak_shift;
}

int64 scale_of(int digits)
{
    return digits == 0 ? 1 : 10 * scale_of(digits - 1);
}

} // namespace

Periods::Periods(std::string_view unit, int digits, std::string_view zone, TimestampTz now)
    : unit_(parse_unit(trim(unit))), digits_(digits)
{
    if (const int most = digits_after_year - 2 * unit_; digits < 1 || digits > most)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("digits must be between 1 and %d, not %d", most, digits),
                errdetail("The date of a %s and the count must fit in a bigint together.",
                          unit_names[unit_]));
    scale_ = scale_of(digits);

    const text *known_zone = time_zone(zone);
    zone_ = identify_zone(known_zone);
    const std::optional<Period> period = period_of(date_at(now, known_zone));
    if (!period)
        ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
                errmsg("dated serials end with the year %d", last_year),
                errhint("Check the clock."));
    current_ = of_takeover_ = *period;
    const TimestampTz tomorrow = now + USECS_PER_DAY;
    tomorrow_ = period_of(date_at(tomorrow, known_zone)).value_or(current_);

    // A time that is further ahead is taken for a wrong clock's.
    if (const Takeover &takeover = RecoveryInProgress() ? Takeover{} : last_takeover();
        takeover.id != 0) {
        const TimestampTz end =
            to_timestamp(std::max(takeover.at, takeover.last_commit) + max_clock_skew());
        of_takeover_ =
            period_of(date_at(end <= tomorrow ? end : now, known_zone)).value_or(current_);
    }
}

Periods::Unit Periods::parse_unit(std::string_view name)
{
    const char *meant = period_unit(name);
    for (const Unit unit : {year, month, day}) {
        if (meant != nullptr && strcmp(meant, unit_names[unit]) == 0)
            return unit;
    }
    const int shown = quoted_length(name);
    ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
            errmsg("unknown period \"%.*s\"", shown, name.data()),
            errhint("The periods are day, month and year."));
}

int64 Periods::date_at(TimestampTz time, const text *zone) const
{
    pg_tm fields{};
    fsec_t fraction = 0;
    timestamp2tm(local_time(zone, time), nullptr, &fields, &fraction, nullptr, nullptr);

    int64 date = fields.tm_year;
    if (unit_ != year)
        date = date * 100 + fields.tm_mon;
    if (unit_ == day)
        date = date * 100 + fields.tm_mday;
    return date;
}

// Returns nothing if `date` is not a valid date.
std::optional<Period> Periods::period_of(int64 date) const
{
    const int64 d = unit_ == day ? date % 100 : 1;
    const int64 months = unit_ == day ? date / 100 : date;
    const int64 m = unit_ == year ? 1 : months % 100;
    const int64 y = unit_ == year ? months : months / 100;
    if (y < 1 || y > last_year || m < 1 || m > MONTHS_PER_YEAR || d < 1 ||
        d > day_tab[isleap(y) ? 1 : 0][m - 1])
        return std::nullopt;
    return Period{date * scale_ + 1, (date + 1) * scale_ - 1};
}

void Periods::admit(const OpenSequence &sequence) const
{
    // Skipping to a new period moves the sequence as setval() does, so it needs the same privilege.
    sequence.require_privilege(ACL_UPDATE);
    refuse_snowflake_sequence(sequence.relid());
    if (cluster_hooks != nullptr && !sequence.is_parked() && cluster_hooks->node_number() > 0)
        ereport(
            ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("sequence \"%s\" cannot give dated serials on a Citus worker", sequence.name()),
            errdetail("Each node has a count of its own, so two would give the same serial."),
            errhint("Connect to the coordinator."));
    if (sequence.cycles || (sequence.rules.increment != 1 && !sequence.is_parked()))
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("sequence \"%s\" cannot give dated serials", sequence.name()),
                sequence.cycles ? errdetail("It has CYCLE, so its numbers could come again.")
                                : errdetail("Its increment is %lld.",
                                            static_cast<long long>(sequence.rules.increment)),
                errhint("Alter it to INCREMENT 1 NO CYCLE."));
    if (sequence.rules.max < current_.first)
        ereport(ERROR, errcode(ERRCODE_SEQUENCE_GENERATOR_LIMIT_EXCEEDED),
                errmsg("sequence \"%s\" is too narrow for number %lld", sequence.name(),
                       static_cast<long long>(current_.first)),
                errdetail("Its maximum value is %lld.", static_cast<long long>(sequence.rules.max)),
                errhint("Alter it to AS bigint NO MAXVALUE, or pass fewer digits."));
}

void Periods::admit_page(const OpenSequence &sequence, const SequenceState &state) const
{
    const int64 used = highest_used(sequence, state);
    if (arguments_in(state.mark) == mark()) {
        if (used > tomorrow_.last)
            report_far_ahead(sequence, used, mark_after(state));
        return;
    }
    if (state.mark != 0 && arguments_in(state.mark) >> 8 != zone_)
        ereport(
            ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("sequence \"%s\" gives dated serials in another time zone", sequence.name()),
            errdetail("Its date would change at the earlier of the two midnights."),
            errhint("Pass the zone that its other callers pass. To change the zone for good, %s.",
                    how_to_unmark));

    // The page of an attached sequence follows the other servers, whose clocks may be ahead.
    if (used > current_.last && (state.mark != 0 || !sequence.is_parked()))
        report_ahead(sequence, used);
}

int64 Periods::mark_after(const SequenceState &state) const
{
    const int64 peak = arguments_in(state.mark) == mark() ? peak_in(state.mark) : 0;
    const int64 count = period_of(state.last_value / scale_) ? state.last_value % scale_ : 0;
    return mark() | mark_of_peak(std::max(peak, count));
}

// The page no longer says how far today's count had got, so the cure goes by the highest of any
// day.
void Periods::report_far_ahead(const OpenSequence &sequence, int64 used, int64 mark) const
{
    const int64 cure = std::min(current_.first - 1 + peak_in(mark), current_.last);
    LWLockReleaseAll(); // as the error will, and so that the sequence's schema can be looked up
    ereport(
        ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
        errmsg("sequence \"%s\" is at %lld, which is more than a day ahead of the clock",
               sequence.name(), static_cast<long long>(used)),
        errdetail("A clock was wrong when it got there, or is wrong now. If it is set back, the "
                  "numbers that it gave for later dates come again on those dates."),
        sequence.is_parked()
            ? errhint("If the clock is right, detach the sequence on each server, call setval() "
                      "with a number above today's highest, and attach it under a new key.")
            : errhint("If the clock is right, run: SELECT setval(%s, %lld);",
                      quote_literal_cstr(shown_name(sequence.relid())),
                      static_cast<long long>(cure)));
}

void Periods::report_ahead(const OpenSequence &sequence, int64 used) const
{
    ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("sequence \"%s\" is at %lld, which is above the numbers of this %s",
                   sequence.name(), static_cast<long long>(used), unit_names[unit_]),
            errdetail("Those end at %lld. Other arguments, nextval() or setval() have moved it.",
                      static_cast<long long>(current_.last)),
            errhint("Pass the period and the digits that made its numbers, or more digits, or "
                    "use a new sequence."));
}

Period Periods::after(const OpenSequence &sequence, int64 used) const
{
    const std::optional<Period> period =
        used <= current_.last ? current_ : period_of(used / scale_);
    if (!period)
        report_ahead(sequence, used);
    if (used > tomorrow_.last)
        report_far_ahead(sequence, used, mark());
    if (used == period->last)
        ereport(ERROR, errcode(ERRCODE_SEQUENCE_GENERATOR_LIMIT_EXCEEDED),
                errmsg("sequence \"%s\" has no number left for %s %lld", sequence.name(),
                       unit_names[unit_], static_cast<long long>(used / scale_)),
                errdetail("A count of %d digits ends at %lld.", digits_,
                          static_cast<long long>(scale_ - 1)),
                errhint("Pass more digits, which takes effect at once, or wait for the next %s.",
                        unit_names[unit_]));
    return *period;
}

Period period_of_page(const SequenceState &state)
{
    const int64 scale = scale_of(static_cast<int>(state.mark >> 2 & 63));
    const int64 base = state.last_value - state.last_value % scale;
    return {base + 1, base + std::min(scale - 1, INT64_MAX - base)};
}

void refuse_dated_sequence(const OpenSequence &sequence, const SequenceState &state)
{
    if (state.mark != 0)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("sequence \"%s\" gives dated serials", sequence.name()),
                errhint("Call segment_dated() for its values. To make it an ordinary sequence, %s.",
                        how_to_unmark));
}

} // namespace snowflake
