#include <deque>

#include <gtest/gtest.h>

#include "core/range.h"
#include "inputs.h"

namespace snowflake
{
namespace
{

using namespace std::chrono_literals;

TEST(RangePolicy, DoublesWhenFastAndShrinksWhenSlow)
{
    EXPECT_EQ(next_range_size(0, 0ms, 1000), initial_range_size);
    EXPECT_EQ(next_range_size(100, 10ms, 1000), 200);
    EXPECT_EQ(next_range_size(100, 5s, 1000), 100);
    EXPECT_EQ(next_range_size(1000, 50s, 1000), 100);
    EXPECT_EQ(next_range_size(1000000000, 8766h, 1000000000), 158);
    EXPECT_EQ(next_range_size(100, 1h, 1000), initial_range_size);
    EXPECT_EQ(next_range_size(800, 10ms, 1000), 1000);
    EXPECT_EQ(next_range_size(0, 1h, 1), 1);
}

TEST(RangePolicy, TakesASmallShareOfWhatIsLeft)
{
    EXPECT_EQ(share_of(32767, 1000000), 511);
    EXPECT_EQ(share_of(1, 1000000), 1);
    EXPECT_EQ(share_of(0, 1000000), 0);
    EXPECT_EQ(share_of(INT64_MAX, 16), 16);
}

TEST(SequenceRules, CountValuesLeftWithoutOverflow)
{
    Random random(4);
    const auto anywhere = [&] {
        const int64_t corner[] = {INT64_MIN, INT64_MAX, 0, random.between(INT64_MIN, INT64_MAX)};
        return corner[random.between(0, 3)];
    };
    for (int round = 0; round < 50000; ++round) {
        std::array<int64_t, 3> points{anywhere(), anywhere(), anywhere()};
        std::sort(points.begin(), points.end());
        const SequenceRules rules{anywhere() >> random.between(0, 63) | 1, points[0], points[2]};

        const int64_t left = rules.values_left(points[1], true);
        const __int128 last = points[1] + static_cast<__int128>(left) * rules.increment;
        ASSERT_TRUE(last >= rules.min && last <= rules.max);
        ASSERT_TRUE(last == rules.after(points[1], left));
        ASSERT_TRUE(left == INT64_MAX - 1 || last + rules.increment > rules.max ||
                    last + rules.increment < rules.min);
        ASSERT_EQ(rules.values_left(points[1], false), left + 1);
    }
}

RangeBuffer::Claim must_claim(RangeBuffer &buffer, int64_t count)
{
    const auto claim = buffer.claim(count);
    if (!claim)
        throw std::logic_error("nothing to claim");
    return *claim;
}

TEST(RangeBuffer, ASliceEndsWhereTheNextRangeIsDue)
{
    RangeBuffer buffer;
    buffer.append({1, 1, 16}, 7);
    const RangeBuffer::Claim claim = must_claim(buffer, 1);
    EXPECT_EQ(claim.lsn, 7U);
    EXPECT_FALSE(buffer.wants_range());
    EXPECT_EQ(claim.slice.claim(100).count, 7);
    EXPECT_TRUE(buffer.wants_range());
}

TEST(RangeBuffer, AnOldSliceGivesNothingAfterClear)
{
    RangeBuffer buffer;
    buffer.append({1, 1, 16}, 1);
    const Slice slice = must_claim(buffer, 1).slice;
    buffer.clear();
    buffer.append({500, 1, 16}, 2);
    EXPECT_EQ(slice.claim(1).count, 0);
    EXPECT_EQ(must_claim(buffer, 1).first, 500);
}

TEST(RangeBuffer, ABlockOverTwoRangesNeedsTheLaterLsn)
{
    RangeBuffer buffer;
    buffer.append({10, -2, 4}, 1);
    buffer.append({2, -2, 4}, 2);
    const RangeBuffer::Claim claim = must_claim(buffer, 6);
    EXPECT_EQ(claim.first, 10);
    EXPECT_EQ(claim.lsn, 2U);
    EXPECT_FALSE(buffer.claim(3));
    EXPECT_EQ(must_claim(buffer, 2).first, -2);
}

TEST(RangeBuffer, HandsOutExactlyWhatWasAppended)
{
    Random random(5);
    RangeBuffer buffer;
    std::deque<int64_t> model;
    std::optional<Slice> slice;
    int64_t next = 1;
    const auto expect_next = [&](Chunk chunk) {
        for (; chunk.count > 0; model.pop_front())
            ASSERT_EQ(chunk.pop(), model.front());
    };

    for (int round = 0; round < 50000 && !HasFailure(); ++round) {
        if (random.one_in(500)) {
            buffer.clear();
            model.clear();
        } else if (random.one_in(8)) {
            const int64_t stripe = random.one_in(2) ? random.between(1, 5) : 0;
            const Range range{next, 1, random.between(1, 20), stripe, 2 * stripe};
            const bool accepted = buffer.append(range, 1);
            for (int64_t taken = 0; taken < range.count; ++taken) {
                if (accepted)
                    model.push_back(next);
                next += stripe != 0 && next % stripe == 0 ? range.gap + 1 : 1;
            }
        } else if (slice && random.one_in(2)) {
            expect_next(slice->claim(random.between(1, 4)));
        } else if (const int64_t count = random.between(1, 4);
                   const auto claim = buffer.claim(count)) {
            expect_next({claim->first, 1, count});
            slice = claim->slice;
        }
        ASSERT_EQ(buffer.values_left(), static_cast<int64_t>(model.size()));
    }
}

} // namespace
} // namespace snowflake
