#include <gtest/gtest.h>

#include "core/tick_counter.h"
#include "fakes.h"
#include "inputs.h"

namespace snowflake
{
namespace
{

using namespace std::chrono_literals;
using Status = Draw::Status;

struct TickCounterTest : testing::Test {
    FakeClock clock;
    TickCounter counter{clock.up};
    Layout layout = layout_of("default");
    DrawRequest request{1, 1, distant_past, distant_future, distant_past, 10ms, true};

    Draw take() { return counter.take(layout, request, clock); }

    // Takes whole ticks until the counter refuses, and returns that refusal.
    Draw drain()
    {
        request.count = INT64_MAX;
        Draw draw = take();
        for (int ticks = 0; draw.status == Status::granted && ticks < 100000; ++ticks)
            draw = take();
        return draw;
    }

    Millis lead() { return counter.last_tick_start(layout).value_or(distant_past) - clock.now; }
};

TEST_F(TickCounterTest, LightTrafficSpreadsOverRemainders)
{
    std::array<int, 16> shards{};
    for (int round = 0; round < 16000; ++round, clock.pass(2ms)) {
        const Draw draw = take();
        ASSERT_EQ(draw.tick_start, clock.now);
        ASSERT_LT(layout.decode(draw.ids.next).sequence, 2048);
        ++shards[draw.ids.next % 16];
    }
    for (const int count : shards)
        EXPECT_NEAR(count, 1000, 150);
}

TEST_F(TickCounterTest, LayoutsWithAndWithoutAShardShareOneOrder)
{
    const std::array layouts{layout_of("time=41 worker=4 sequence=8 unit=1ms epoch=0"),
                             layout_of("time=41 worker=4 sequence=5 shard=3 unit=1ms epoch=0"),
                             layout_of("time=41 worker=4 sequence=1 shard=7 unit=1ms epoch=0")};
    Random random(1);
    request.max_drift = 1h;
    int64_t highest = -1;
    for (int round = 0; round < 20000; ++round, clock.pass(Millis{random.one_in(9) ? 5 : 0})) {
        layout = layouts[random.between(0, 2)];
        request.count = random.between(1, 3);
        const Chunk ids = take().ids;
        ASSERT_GT(ids.next, highest);
        ASSERT_EQ(ids.next & layout.max_shard(), 0);
        highest = (ids.next + (ids.count - 1) * ids.step) | layout.max_shard();
        ASSERT_EQ(layout.decode(highest).worker, 1);
    }
}

TEST_F(TickCounterTest, AfterATickIsEndedTheHighestWorkerGetsTheNext)
{
    const Tick tick = layout.decode(take().ids.next).tick;
    counter.end_tick(layout);
    request.worker = layout.max_worker();
    const IdFields next = layout.decode(layout.with_worker(take().ids.next, 1));
    EXPECT_EQ(next.tick, tick + 1);
    EXPECT_EQ(next.worker, 1);
}

TEST_F(TickCounterTest, ABlockIsWholeAndLiesInOneTick)
{
    for (const int64_t size : {99, 3000, 4095}) {
        request.count = request.least = size;
        int64_t last = -1;
        for (int round = 0; round < 500; ++round) {
            const Draw draw = take();
            ASSERT_EQ(draw.status, Status::granted);
            ASSERT_EQ(draw.ids.count, size);
            ASSERT_GT(draw.ids.next, last);
            last = draw.ids.next + size - 1;
            ASSERT_EQ(last >> 12, draw.ids.next >> 12);
            if (lead() > 5ms || round % 100 == 0)
                clock.pass(8ms);
        }
    }
}

TEST_F(TickCounterTest, BorrowsUpToMaxDriftAndThenWaits)
{
    const Draw refusal = drain();
    EXPECT_EQ(refusal.status, Status::wait);
    EXPECT_EQ(refusal.pause, 1ms);
    EXPECT_EQ(lead(), 10ms);

    clock.pass(1ms);
    const Draw draw = take();
    EXPECT_EQ(draw.ids.count, 4096);
    EXPECT_EQ(draw.regression, 0ms);
}

TEST_F(TickCounterTest, NoDriftNeverLeadsTheClock)
{
    request.max_drift = 0ms;
    for (int round = 0; round < 10; ++round, clock.pass(1ms)) {
        EXPECT_EQ(drain().status, Status::wait);
        EXPECT_EQ(lead(), 0ms);
    }
}

TEST_F(TickCounterTest, BehindTheClockItMovesAtTheMonotonicPace)
{
    take();
    clock.pass(1s);
    clock.now -= 1h + 1s;
    drain();
    const Millis before = lead();
    for (int round = 0; round < 100; ++round) {
        clock.pass(1ms);
        const Draw draw = take();
        ASSERT_EQ(draw.ids.count, 4096);
        ASSERT_GT(draw.regression, 59min);
        ASSERT_EQ(take().status, Status::wait);
    }
    EXPECT_EQ(lead(), before);
}

TEST_F(TickCounterTest, RefusalsChangeNothing)
{
    const int64_t first = take().ids.next;
    request.tolerate_regression = false;

    clock.now -= 1ms;
    EXPECT_EQ(take().status, Status::clock_behind);
    clock.now = layout.runs_out();
    EXPECT_EQ(take().status, Status::exhausted);
    clock.now = layout.start_of(layout.decode(first).tick) + 1h;
    request.limit = clock.now - 1ms;
    EXPECT_EQ(take().status, Status::beyond_limit);

    clock.now -= 1h;
    EXPECT_EQ(take().ids.next, first + 1);
}

TEST_F(TickCounterTest, BeginsAfterItsFloorWithoutCallingThatARegression)
{
    layout = layout_of("baidu29");
    request.tolerate_regression = false;
    request.floor = clock.now + 3s;
    EXPECT_EQ(take().status, Status::wait);

    clock.pass(1s);
    const Draw draw = take();
    EXPECT_EQ(draw.status, Status::granted);
    EXPECT_EQ(draw.tick_start, request.floor + 1s);
}

TEST_F(TickCounterTest, AChainOfFloorsGainsNothingOnTheClock)
{
    layout = layout_of("baidu29");
    request.floor = clock.now + 3s;
    for (int link = 0; link < 100; ++link) {
        request.floor_since = clock.up;
        Draw draw = take();
        for (; draw.status == Status::wait; draw = take())
            clock.pass(draw.pause);
        request.floor = draw.tick_start + ceiling_max_slack;
    }
    EXPECT_LE(lead(), 3s);
}

TEST_F(TickCounterTest, WithoutAWorkerFieldServersStartATickInDifferentPlaces)
{
    layout = layout_of("mastodon");
    request.worker = 0;
    TickCounter other{clock.up + 1us};
    for (int round = 0; round < 100; ++round, clock.pass(1ms))
        EXPECT_NE(take().ids.next, other.take(layout, request, clock).ids.next);
}

TEST_F(TickCounterTest, RefusesBeforeTheEpoch)
{
    clock.now = layout.epoch() - 1ms;
    EXPECT_EQ(take().status, Status::before_epoch);
}

TEST_F(TickCounterTest, TheLastTickIsUsableAndNothingWraps)
{
    layout = layout_of("discord");
    request.worker = 1023;
    clock.now = layout.runs_out() - 2ms;
    request.count = INT64_MAX;
    take();
    const Chunk last = take().ids;
    EXPECT_EQ(last.next + (last.count - 1), INT64_MAX);
    EXPECT_EQ(take().status, Status::exhausted);
}

TEST_F(TickCounterTest, RewindReturnsToTheClock)
{
    clock.now += 20 * 8766h;
    take();
    clock.now -= 20 * 8766h;
    request.tolerate_regression = false;
    counter.rewind(layout, clock.now + 5ms, clock.now);
    EXPECT_EQ(take().tick_start, clock.now + 6ms);
}

// A server that crashes at random keeps only its ceiling, which it raises by the real policy.
TEST(TickCounterProperty, IdsRiseThroughClockStepsRestartsAndNewWorkers)
{
    for (uint64_t seed = 0; seed < 200; ++seed) {
        Random random(seed);
        Layout layout = layout_of(seed % 2 == 0 ? "time=45 worker=3 sequence=3 unit=1ms epoch=0"
                                                : "time=45 sequence=3 worker=3 unit=1ms epoch=0");
        layout.unit_ms = static_cast<uint16_t>(random.one_in(2) ? 1 : random.between(1, 1000));
        FakeClock clock;
        std::optional<TickCounter> counter{clock.up};
        DrawRequest request{
            0, 1, distant_past, distant_past, distant_past, Millis{random.between(0, 5000)}, true};
        Uptime started = clock.up;
        const bool steps_clock = random.one_in(2);
        int64_t last_id = -1;
        int granted = 0;

        for (int round = 0; round < 3000; ++round) {
            if (random.one_in(20))
                clock.pass(Millis{random.between(0, int64_t{2} * layout.unit_ms)});
            if (steps_clock && random.one_in(200))
                clock.now += Millis{random.between(-100000, 100000)};
            if (random.one_in(100))
                request.worker = random.between(0, 7);
            if (random.one_in(100)) {
                clock.pass(300ms);
                counter.emplace(clock.up);
                started = clock.up;
                request.floor = request.limit;
                request.floor_since = started;
            }

            request.count = random.between(1, 10);
            Draw draw = counter->take(layout, request, clock);
            if (draw.status == Status::beyond_limit) {
                const auto age = std::chrono::floor<Millis>(clock.up - started);
                request.limit = ceiling_target(draw.now, draw.tick_start, ceiling_slack(age));
            }
            if (draw.status != Status::granted)
                continue;

            ++granted;
            ASSERT_GT(draw.tick_start + layout.unit(), clock.now) << "seed " << seed;
            if (!steps_clock) {
                ASSERT_LE(request.limit - clock.now, ceiling_max_lead(request.max_drift, Millis{0}))
                    << "seed " << seed;
            }
            while (draw.ids.count > 0) {
                const int64_t id = draw.ids.pop();
                ASSERT_GT(id, last_id) << "seed " << seed;
                ASSERT_EQ(layout.decode(id).worker, request.worker);
                ASSERT_EQ(layout.start_of(layout.decode(id).tick), draw.tick_start);
                last_id = id;
            }
        }
        ASSERT_GT(granted, 10) << "seed " << seed;
    }
}

} // namespace
} // namespace snowflake
