// The numbers of a dated serial: a period's date, followed by a count that starts at 1.
//
// The sequence holds the whole number, and so only ever rises. A draw that finds it below the
// current period skips ahead. Each draw marks the page with its period, digits and zone. So a draw
// that finds the sequence in a later period can tell whether the clock has gone back, in which case
// it goes on there for up to a day, or something else has moved the sequence.
#pragma once

#include "sequence/open_sequence.h"

namespace snowflake
{

// The numbers of one period.
struct Period {
    int64 first;
    int64 last;
};

class Periods
{
public:
    // Raises an error for an unknown unit or zone, or for digits that do not fit.
    Periods(std::string_view unit, int digits, std::string_view zone, TimestampTz now);

    const Period &current() const { return current_; }

    // The last period that the server before the last takeover can have seen.
    const Period &of_takeover() const { return of_takeover_; }

    // What these arguments leave on a sequence's page.
    int64 mark() const { return zone_ << 8 | digits_ << 2 | (unit_ + 1); }

    // That, and a bound on the counts that the page has reached in any period.
    int64 mark_after(const SequenceState &state) const;

    // Raises an error unless the caller may draw dated serials from the sequence.
    void admit(const OpenSequence &sequence) const;

    // Raises an error if the page counts in another zone, is beyond the current period through no
    // fault of the clock, or is more than a day ahead.
    void admit_page(const OpenSequence &sequence, const SequenceState &state) const;

    // The period of the number to give after `used`. Raises an error if there is no such number.
    // It reads no catalog, so the caller may hold the page's lock.
    Period after(const OpenSequence &sequence, int64 used) const;

private:
    enum Unit { year, month, day }; // also how many pairs of digits follow the year

    static Unit parse_unit(std::string_view name);
    int64 date_at(TimestampTz time, const text *zone) const;
    std::optional<Period> period_of(int64 date) const;
    [[noreturn]] void report_ahead(const OpenSequence &sequence, int64 used) const;
    [[noreturn]] void report_far_ahead(const OpenSequence &sequence, int64 used, int64 mark) const;

    Unit unit_;
    int digits_;
    int64 scale_ = 1; // 10 to the power of digits_
    int64 zone_ = 0;  // the same for all spellings of a zone
    Period current_{};
    Period tomorrow_{}; // the period of a day from now
    Period of_takeover_{};
};

// The period that a page with a mark is in.
Period period_of_page(const SequenceState &state);

// For a draw that knows nothing of periods, whose ranges would reach into the next date. Raises an
// error if the page has a mark.
void refuse_dated_sequence(const OpenSequence &sequence, const SequenceState &state);

} // namespace snowflake
