#include <vector>

#include <gtest/gtest.h>

#include "core/margin.h"
#include "inputs.h"

namespace snowflake
{
namespace
{

TEST(Skip, GrowsWithUseTakeoversAndMissedTime)
{
    EXPECT_EQ(skip_from({100, 1, 1, INT64_MAX}, {1000}), 1100);
    EXPECT_EQ(skip_from({160001, 1, 1, INT64_MAX}, {1000}), 170001);
    EXPECT_EQ(skip_from({100, 1, 1, INT64_MAX}, {1000, 3, 5}), 3105);
    EXPECT_EQ(skip_from({-100, -2, -1, INT64_MIN}, {1000}), -2100);
    EXPECT_EQ(skip_from({100, 1, 1, INT64_MAX}, {0, 3, 5}), 100);
    EXPECT_EQ(skip_from({0, 1, 1, 6400}, {1000, 2}), 100 + 98);
    EXPECT_EQ(skip_from({100, 1, 1, INT64_MAX}, {1000, 200}), 4100);
}

TEST(Skip, StaysWithinItsLimitAndNeverFallsWhenTheValueRises)
{
    Random random(1);
    const auto any = [&] { return random.between(0, INT64_MAX >> random.between(0, 62)); };
    for (int round = 0; round < 100000; ++round) {
        const int64_t sign = random.one_in(2) ? 1 : -1;
        const int64_t step = sign * (random.one_in(2) ? 1 : std::max<int64_t>(any(), 1));
        const int64_t limit = sign * any();
        const int64_t value =
            earlier_of(random.one_in(4) ? -sign * any() : sign * any(), limit, step);
        const Standing standing{value, step, -sign * any(), limit};
        const Margin margin{random.between(1, INT32_MAX), 1, any()};

        const int64_t target = skip_from(standing, margin);
        ASSERT_EQ(earlier_of(value, target, step), value);
        ASSERT_LE(steps_between(value, target, step), steps_between(value, limit, step) / 64);
        if (value < INT32_MAX && target > INT32_MAX) {
            ASSERT_LE(steps_between(value, target, step), margin.size);
        }
        if (steps_between(value, limit, step) > 0) {
            const int64_t next = skip_from({value + step, step, standing.start, limit}, margin);
            ASSERT_EQ(earlier_of(target, next, step), target);
        }
    }
}

// A primary reserves, setval() and DDL interfere, and a standby follows at its own pace.
TEST(StandbyCopies, NeverReachBeyondWhatTheStandbyWouldSkip)
{
    constexpr int64_t margin = 1000;
    for (int seed = 0; seed < 200; ++seed) {
        Random random(seed);
        std::vector<Standing> wal{{}, {0, 1, 1, 50000}};
        StandbyCopies copies;
        StandbyCopies::Lsn flushed = 1;
        int64_t useful = 0;

        for (int round = 0; round < 300; ++round) {
            Standing now = wal.back();
            copies.observe({wal.size() - 1, now.value}, now.step, flushed, 0);
            if (round > 0 && random.one_in(5)) {
                now.value = std::max<int64_t>(now.value + random.between(-2000, 2000), 0);
                now.step = random.between(1, 3);
                now.limit = now.value + random.between(20000, 200000);
                wal.push_back(now);
                copies.observe({wal.size() - 1, now.value}, now.step, flushed, 0);
            }
            now.value += now.step * random.between(1, 100);
            wal.push_back(now);
            copies.note_limit({wal.size() - 1, now.value}, now.limit, flushed);

            ASSERT_LE(copies.known_lsn(), flushed);
            const int64_t reach = copies.reach({INT64_MIN, now.step, 1, INT64_MAX}, margin);
            for (size_t lsn = flushed; lsn < wal.size(); ++lsn)
                ASSERT_LT(reach, skip_from(wal[lsn], {margin}) + wal[lsn].step)
                    << seed << " " << round;
            useful += reach >= now.value ? 1 : 0;
            if (random.one_in(2))
                flushed += random.between(0, static_cast<int64_t>(wal.size() - 1 - flushed));
        }
        EXPECT_GT(useful, 100);
    }
}

} // namespace
} // namespace snowflake
