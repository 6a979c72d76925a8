// The core's atomics under real threads, which stand in for backends.

#include <mutex>
#include <thread>

#include <gtest/gtest.h>

#include "core/range.h"
#include "core/tick_counter.h"
#include "inputs.h"

namespace snowflake
{
namespace
{

constexpr size_t thread_count = 4;
constexpr size_t ids_each = 100000;

// Runs draw(ids) in each thread until it has enough. Returns all IDs, sorted.
template <typename Draw>
std::vector<int64_t> race(Draw draw)
{
    std::vector<std::vector<int64_t>> drawn(thread_count);
    std::vector<std::thread> threads;
    threads.reserve(thread_count);
    for (std::vector<int64_t> &ids : drawn) {
        threads.emplace_back([&draw, &ids] {
            while (ids.size() < ids_each)
                draw(ids);
        });
    }
    for (std::thread &thread : threads)
        thread.join();

    std::vector<int64_t> all;
    for (const std::vector<int64_t> &ids : drawn) {
        EXPECT_TRUE(std::is_sorted(ids.begin(), ids.end()));
        all.insert(all.end(), ids.begin(), ids.end());
    }
    std::sort(all.begin(), all.end());
    EXPECT_EQ(std::adjacent_find(all.begin(), all.end()), all.end());
    return all;
}

void keep(Chunk chunk, std::vector<int64_t> &ids)
{
    while (chunk.count > 0)
        ids.push_back(chunk.pop());
}

// Never goes back, and moves with each reading.
struct CountingClock final : Clock {
    std::atomic<int64_t> readings{0};

    UnixTime wall() override { return from_unix_ms(1767225600000 + ++readings / 16); }
    Uptime monotonic() override { return Uptime{Millis{readings / 16}}; }
};

TEST(Threads, TickCounterGivesNoIdTwiceAndSeesNoFalseRegression)
{
    const Layout layout = layout_of("time=45 worker=2 sequence=5 unit=1ms epoch=0");
    CountingClock clock;
    TickCounter counter{Uptime{}};
    race([&](std::vector<int64_t> &ids) {
        const auto count = static_cast<int64_t>(1 + ids.size() % 5);
        const Draw draw = counter.take(
            layout, {1, count, distant_past, distant_future, distant_past, Millis{3}, false},
            clock);
        EXPECT_NE(draw.status, Draw::Status::clock_behind);
        if (draw.status == Draw::Status::granted)
            keep(draw.ids, ids);
    });
}

std::vector<int64_t> race_for_ranges(bool drop_some)
{
    RangeBuffer buffer;
    std::mutex lock;
    int64_t reserved = 0;
    return race([&](std::vector<int64_t> &ids) {
        std::optional<RangeBuffer::Claim> claim;
        for (const std::lock_guard guard(lock); !claim; claim = buffer.claim(1)) {
            if (drop_some && ids.size() % 7 == 0)
                buffer.clear();
            if (buffer.wants_range()) {
                buffer.append({reserved + 1, 1, 64}, 1);
                reserved += 64;
            }
        }
        for (Chunk chunk{claim->first, 1, 1}; chunk.count > 0; chunk = claim->slice.claim(3))
            keep(chunk, ids);
    });
}

TEST(Threads, RangeBufferLeavesNoGap)
{
    const std::vector<int64_t> all = race_for_ranges(false);
    EXPECT_EQ(all.back(), static_cast<int64_t>(all.size()));
}

TEST(Threads, RangeBufferGivesNoValueTwiceWhileRangesAreDropped)
{
    const std::vector<int64_t> all = race_for_ranges(true);
    EXPECT_GT(all.back(), static_cast<int64_t>(all.size()));
}

} // namespace
} // namespace snowflake
