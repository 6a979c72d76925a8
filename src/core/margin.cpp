#include "core/margin.h"

#include <algorithm>

#include "core/range.h"

namespace snowflake
{
namespace
{

// Without a bound, a narrow sequence that is seldom drawn from would lose most of its values at
// once.
constexpr int most_skips = 4;

int64_t skip_once(const Standing &standing, int64_t size, int64_t extra)
{
    const auto [value, step, start, limit] = standing;
    const int64_t most = steps_between(value, limit, step) / 64;
    int64_t count = std::max(size, steps_between(start, value, step) / 16) + std::min(extra, most);

    // Clients may hold a key in an int or a double, whatever the column's type is.
    for (const int bits : {31, 53}) {
        const int64_t edge = step > 0 ? (int64_t{1} << bits) - 1 : -(int64_t{1} << bits);
        if (earlier_of(value, edge, step) == value)
            count = std::min(count, steps_between(value, edge, step) / 2);
    }
    return SequenceRules{step, limit, limit}.after(value,
                                                   std::clamp(count, std::min(size, most), most));
}

} // namespace

int64_t steps_between(int64_t from, int64_t to, int64_t step)
{
    return earlier_of(from, to, step) == to ? 0
                                            : SequenceRules{step, to, to}.values_left(from, true);
}

int64_t skip_from(Standing standing, const Margin &margin)
{
    for (int round = 0; margin.size > 0 && round < std::min(margin.takeovers, most_skips); ++round)
        standing.value = skip_once(standing, margin.size, round == 0 ? margin.extra : 0);
    return standing.value;
}

void StandbyCopies::observe(const Page &page, int64_t step, Lsn flushed, int64_t assumed)
{
    if (step_ == 0 || (step_ > 0) != (step > 0)) {
        *this = {};
        next_ = {page, step > 0 ? INT64_MAX : INT64_MIN};
        known_ = {{0, assumed}, next_.limit};
        step_ = step;
    }
    if (page.lsn <= flushed) {
        next_ = {page, next_.limit};
        step_ = step;
    }
    if (next_.lsn <= flushed && next_.lsn > known_.lsn) {
        known_ = next_;
        takeovers_ = 1;
    }

    // The standbys may be anywhere between, and setval() or ALTER SEQUENCE may have come since.
    step_ = earlier_of(step_, step, step);
    for (Copy *copy : {&known_, &next_})
        copy->value = earlier_of(copy->value, page.value, step);
}

void StandbyCopies::expect_skips(const Page &page, int takeovers)
{
    known_ = next_ = {page, next_.limit};
    takeovers_ = takeovers;
}

void StandbyCopies::note_limit(const Page &page, int64_t limit, Lsn flushed)
{
    if (next_.lsn <= flushed)
        next_ = {page, limit};
    for (Copy *copy : {&known_, &next_})
        copy->limit = earlier_of(copy->limit, limit, step_);
    has_limit_ = true;
}

int64_t StandbyCopies::reach(const Standing &least, int64_t margin_size) const
{
    const bool is_behind = earlier_of(known_.value, least.value, step_) == known_.value;
    return skip_from({is_behind ? least.value : known_.value, step_, least.start,
                      earlier_of(known_.limit, least.limit, step_)},
                     {margin_size, takeovers_});
}

} // namespace snowflake
