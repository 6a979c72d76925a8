#include "core/spans.h"

#include <algorithm>

#include "core/tick_counter.h"

namespace snowflake
{
namespace
{

// A database's ceiling can be this far above the server's, and a used span must hold it too.
constexpr Millis ceilings_apart = ceiling_lead + std::chrono::seconds{1};

template <typename List, typename Test>
auto first_of(const List &list, Test test)
{
    const auto found = std::find_if(list.begin(), list.end(), test);
    return found != list.end() ? std::optional{*found} : std::nullopt;
}

template <typename T>
void move_last_into_order(T *first, T *end)
{
    const UnixTime from = end[-1].from;
    std::rotate(std::find_if(first, end - 1, [&](const T &span) { return span.from > from; }),
                end - 1, end);
}

} // namespace

bool SkippedSpans::holds(UnixTime time) const
{
    return std::any_of(begin(), end(), [&](const Skip &skip) { return skip.holds(time); });
}

void SkippedSpans::add(const Skip &skip)
{
    if (skip.length() <= shortest_skip)
        return;
    Skip *first = skips_.data();
    skips_[count_++] = skip;
    move_last_into_order(first, first + count_);
    if (count_ <= capacity)
        return;

    // Keep the last two. Of the others, forget the one that is least in both its length and its
    // share of the time since. So idle hours do not push out a jump of years.
    const auto worth = [latest = last_time()](const Skip &candidate) {
        const std::chrono::duration<double> length = candidate.length();
        return length * (length / (latest - candidate.from));
    };
    Skip *least = std::min_element(first, first + count_ - 2, [&](const Skip &a, const Skip &b) {
        return worth(a) < worth(b);
    });
    std::copy(least + 1, first + count_--, least);
}

void SkippedSpans::remove(const Span &used)
{
    SkippedSpans rest;
    for (const Skip &skip : *this) {
        rest.add({{skip.from, std::min(skip.to, used.from)}, skip.jump});
        rest.add({{std::max(skip.from, used.to), skip.to}, skip.jump});
    }
    *this = rest;
}

// A span starts at a ceiling, which a clock that has just come back has not reached yet.
std::optional<Skip> SkippedSpans::around(UnixTime now) const
{
    return first_of(*this, [&](const Skip &skip) {
        return Span{skip.from - shortest_skip, skip.to - ceiling_lead}.holds(now);
    });
}

std::optional<Skip> SkippedSpans::undone(UnixTime now, Millis offset) const
{
    return first_of(*this, [&](const Skip &skip) {
        return skip.jump.is_undone(offset) && now <= skip.to - ceiling_lead;
    });
}

void UsedSpans::rewind(const SkippedSpans &skipped, const Span &target, UnixTime ceiling)
{
    // No rewind will ever go to before the first skipped span.
    const UsedSpans before = *this;
    *this = {};
    rewound_to_ = target.from;
    for (const Span &span : before) {
        if (span.to > skipped.begin()->from)
            add(span);
    }

    for (const Skip *skip = skipped.begin(); skip != skipped.end(); ++skip) {
        if (skip->from >= target.from)
            add({skip->to, (skip + 1 != skipped.end() ? skip[1].from : ceiling) + ceilings_apart});
    }
}

void UsedSpans::add(const Span &span)
{
    Span *first = spans_.data();
    spans_[count_++] = span;
    move_last_into_order(first, first + count_);

    // Join the nearest neighbours while they overlap, or while there are too many.
    while (count_ > 1) {
        Span *left = first;
        for (Span *other = first; other + 1 != end(); ++other) {
            if (other[1].from - other->to < left[1].from - left->to)
                left = other;
        }
        if (left[1].from > left->to && count_ <= capacity)
            return;
        left->to = std::max(left->to, left[1].to);
        std::copy(left + 2, first + count_--, left + 1);
    }
}

std::optional<Span> UsedSpans::first_after(UnixTime floor) const
{
    return first_of(*this, [&](const Span &span) { return span.to > floor; });
}

bool UsedSpans::holds(UnixTime time, UnixTime floor) const
{
    return std::any_of(begin(), end(),
                       [&](const Span &span) { return span.to > floor && span.holds(time); });
}

UnixTime UsedSpans::end_with_hops(const Span &way) const
{
    UnixTime reached = way.to;
    for (const Span &span : *this) {
        if (span.to > way.from && span.from - ceiling_max_slack < reached)
            reached += span.length() + ceiling_max_slack;
    }
    return reached;
}

} // namespace snowflake
