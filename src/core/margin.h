// How far a segment sequence skips after a takeover, and so how far a primary may run ahead of its
// standbys. src/segment/README.md has the argument.
#pragma once

#include <cstdint>

namespace snowflake
{

// Where a sequence stands.
struct Standing {
    int64_t value;
    int64_t step;
    int64_t start;
    int64_t limit; // the last value that breaks no key
};

struct Margin {
    int64_t size;      // pg_snowflake.segment_margin; with 0 nothing is skipped
    int takeovers = 1; // each has a skip of its own
    int64_t extra = 0; // further values that the old server may have given
};

// The last value that is skipped, or the sequence's own value if none is. The result never falls
// when the value rises, when the limit moves away, or when any part of the margin grows.
//
// Counted in steps, one skip is the larger of `size` and a 16th of the way from `start`, so that a
// busy sequence skips further. The first skip also has `extra`. Two bounds keep a key usable:
//  - A skip takes at most a 64th of what is left below `limit`.
//  - Only `size` may take it more than halfway to 2^31 or 2^53.
// There is one skip for each takeover, but never more than four.
int64_t skip_from(Standing standing, const Margin &margin);

// How many whole steps lead from one value to the other, or 0 if that lies behind.
int64_t steps_between(int64_t from, int64_t to, int64_t step);

// Of two values, the one that a sequence reaches first.
constexpr int64_t earlier_of(int64_t a, int64_t b, int64_t step)
{
    return (a < b) == (step > 0) ? a : b;
}

// What a primary knows of the copies that its standbys have of one sequence's page.
class StandbyCopies
{
public:
    using Lsn = uint64_t;

    struct Page {
        Lsn lsn;
        int64_t value;
    };

    // Call it before each claim. All standbys that count have flushed up to `flushed`; pass 0 if
    // none counts. At the first call, those that lack the page are taken to stand at `assumed`.
    void observe(const Page &page, int64_t step, Lsn flushed, int64_t assumed);

    // A standby that has flushed the page would skip so many times from it.
    void expect_skips(const Page &page, int takeovers);

    // After each reservation, call one of these two. reach() is valid only while has_limit().
    void forget_limit() { has_limit_ = false; }
    void note_limit(const Page &page, int64_t limit, Lsn flushed);
    bool has_limit() const { return has_limit_; }

    // The last value that each of the standbys would skip. They would begin no earlier than at
    // `least.value`, and keep within `least.limit` too.
    int64_t reach(const Standing &least, int64_t margin_size) const;

    // reach() is true of the standbys once they have flushed up to here.
    Lsn known_lsn() const { return known_.lsn; }

private:
    struct Copy : Page {
        int64_t limit; // the nearest that the sequence has had since
    };

    Copy known_{};
    Copy next_{};      // becomes known_ when the standbys have it
    int64_t step_ = 0; // the shortest since known_; 0 before the first observation
    int takeovers_ = 1;
    bool has_limit_ = false;
};

} // namespace snowflake
