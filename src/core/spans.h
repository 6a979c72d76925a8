// The stretches of time that a server has skipped, and those that it has used and then gone back
// from. src/snowflake/README.md has the argument.
//
// Both lists are sorted, have a fixed size and hold no pointer, so they can lie in shared memory.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "core/clock.h"

namespace snowflake
{

constexpr Millis shortest_skip = std::chrono::minutes{5};
constexpr Millis shortest_jump = std::chrono::hours{24};

// The ticks that start in (from, to].
struct Span {
    UnixTime from;
    UnixTime to;

    Millis length() const { return to - from; }
    bool holds(UnixTime time) const { return from < time && time <= to; }
};

// A change of the wall clock's offset from the monotonic clock.
struct Jump {
    Millis offset_before{0};
    Millis size{0};

    // Whether it was a long one, and the clock has come more than half of the way back.
    bool is_undone(Millis offset) const
    {
        return size > shortest_jump && std::chrono::abs(offset - offset_before) < size / 2;
    }
};

struct Skip : Span {
    Jump jump; // that the server saw meanwhile
};

// Spans in which no tick has been issued. It is always safe to forget one.
class SkippedSpans
{
public:
    static constexpr int capacity = 5;

    const Skip *begin() const { return skips_.data(); }
    const Skip *end() const { return begin() + count_; }
    UnixTime last_time() const { return count_ > 0 ? end()[-1].to : distant_past; }

    bool holds(UnixTime time) const;

    // Ignores a span that is not longer than shortest_skip. It must overlap no other.
    void add(const Skip &skip);

    // Takes these ticks out of every span.
    void remove(const Span &used);

    // The span that a rewind may go into: the clock is in it, or just before it.
    std::optional<Skip> around(UnixTime now) const;

    // The first span that is not over yet, and was skipped by a jump that has been undone.
    std::optional<Skip> undone(UnixTime now, Millis offset) const;

private:
    std::array<Skip, capacity + 1> skips_{};
    int count_ = 0;
};

// Spans in which ticks may have been issued before a rewind. It is always safe to widen one.
// These bytes are stored.
class UsedSpans
{
public:
    static constexpr int capacity = 64;

    const Span *begin() const { return spans_.data(); }
    const Span *end() const { return begin() + count_; }

    // Where the last rewind went. The spans hold all that was used beyond it.
    UnixTime rewound_to() const { return rewound_to_; }

    // Notes a rewind to the start of `target`, one of `skipped`, by a server at `ceiling`.
    void rewind(const SkippedSpans &skipped, const Span &target, UnixTime ceiling);

    std::optional<Span> first_after(UnixTime floor) const;

    // Whether `time` is in a span that a server at `floor` has yet to pass.
    bool holds(UnixTime time, UnixTime floor) const;

    // Where a server can be that would have gone along `way`, but has hopped over the spans on it.
    UnixTime end_with_hops(const Span &way) const;

private:
    void add(const Span &span);

    UnixTime rewound_to_ = distant_past;
    int64_t count_ = 0;
    std::array<Span, capacity + 1> spans_{};
};

} // namespace snowflake
