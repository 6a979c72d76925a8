#include "core/spans.h"

#include <random>
#include <set>

#include <gtest/gtest.h>

namespace snowflake
{
namespace
{

using std::chrono::hours;
using std::chrono::minutes;

// A server whose clock goes anywhere, and that rewinds whenever it may. Its ticks are minutes.
TEST(SpansProperty, NoTickIsUsedTwice)
{
    int rewinds = 0;
    for (uint64_t seed = 0; seed < 5; ++seed) {
        std::mt19937_64 random(seed);
        SkippedSpans skipped;
        UsedSpans used;
        std::set<UnixTime> ticks;
        UnixTime ceiling = from_unix_ms(0);

        for (int step = 0; step < 2000; ++step) {
            const UnixTime now = from_unix_ms(0) + hours{step} + minutes{random() % 200000};
            if (const auto target = skipped.around(now); target && random() % 2 == 0) {
                used.rewind(skipped, *target, ceiling);
                skipped.remove({target->from, distant_future});
                ceiling = target->from;
                ++rewinds;
            }

            UnixTime tick = std::max(now, ceiling + minutes{1});
            while (used.holds(tick, ceiling))
                tick = std::chrono::floor<minutes>(used.first_after(tick - Millis{1})->to) +
                       minutes{1};
            ASSERT_TRUE(ticks.insert(tick).second) << "seed " << seed << ", step " << step;
            skipped.add({{ceiling, tick - Millis{1}}, {}});
            ceiling = tick;
        }
    }
    EXPECT_GT(rewinds, 250);
}

} // namespace
} // namespace snowflake
