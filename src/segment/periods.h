// The numbers of a dated serial: a period's date, followed by a count that starts at 1.
//
// The sequence holds the whole number, and so only ever rises. A draw that finds it below the
// current period skips ahead, and one that finds it in a later period goes on there.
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

    // Raises an error unless the caller may draw dated serials from the sequence.
    void admit(const OpenSequence &sequence) const;

    // The period of the number to give after `used`. Raises an error if there is no such number.
    // It reads no catalog, so the caller may hold the page's lock.
    Period after(const OpenSequence &sequence, int64 used) const;

private:
    enum Unit { year, month, day }; // also how many pairs of digits follow the year

    static Unit parse_unit(std::string_view name);
    int64 date_at(TimestampTz time, const text *zone) const;
    std::optional<Period> period_of(int64 date) const;

    Unit unit_;
    int digits_;
    int64 scale_ = 1; // 10 to the power of digits_
    Period current_{};
};

} // namespace snowflake
