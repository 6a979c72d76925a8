#include "core/range_protocol.h"

#include <gtest/gtest.h>

#include <array>
#include <random>
#include <set>
#include <utility>

#include "fakes.h"
#include "inputs.h"

namespace snowflake
{
namespace
{

using Fault = MemoryStore::Fault;
using Wide = __int128;

constexpr Stripes single{0, 1, 100};
constexpr const char *path = "ranges/orders";

std::vector<int64_t> values_of(const Range &range)
{
    std::vector<int64_t> values;
    for (int64_t offset = 0; offset < range.count; ++offset)
        values.push_back(range.run_at(offset).next);
    return values;
}

// The store's first value above `last`, in arithmetic that cannot overflow.
Wide next_owned(const Stripes &stripes, Wide last)
{
    Wide stripe = last / stripes.width;
    while (stripe % stripes.count != stripes.index)
        ++stripe;
    return std::max(stripe * stripes.width, last) + 1;
}

class StripesTest : public testing::Test
{
protected:
    Stripes any_stripes(int64_t max_width)
    {
        const auto count = static_cast<int>(random.between(1, max_stores));
        return {static_cast<int>(random.between(0, count - 1)), count,
                random.between(1, max_width)};
    }

    // Near 0, near the greatest bigint, or anywhere.
    int64_t any_value(int64_t nearness)
    {
        const std::array values{random.between(0, nearness),
                                INT64_MAX - random.between(0, nearness),
                                random.between(0, INT64_MAX)};
        return values[random.between(0, 2)];
    }

    Random random{20260101};
};

TEST_F(StripesTest, StoresTakeTurnsStripeByStripe)
{
    EXPECT_EQ(values_of(Stripes{0, 2, 3}.range_after(0, 4, 100)),
              (std::vector<int64_t>{1, 2, 3, 7, 8, 9}));
    EXPECT_EQ(values_of(Stripes{1, 2, 3}.range_after(0, 4, 100)),
              (std::vector<int64_t>{4, 5, 6, 10, 11, 12}));
}

TEST_F(StripesTest, EveryValueHasExactlyOneOwner)
{
    for (int round = 0; round < 20000; ++round) {
        Stripes stripes = any_stripes(round % 2 == 0 ? 5 : max_stripe);
        const int64_t value = std::max<int64_t>(any_value(100), 1);
        Wide total = 0;
        for (stripes.index = 0; stripes.index < stripes.count; ++stripes.index) {
            total += stripes.owned_up_to(value);
            ASSERT_EQ(stripes.owned_up_to(value) - stripes.owned_up_to(value - 1),
                      stripes.owner_of(value) == stripes.index ? 1 : 0);
        }
        ASSERT_TRUE(total == value);
    }
}

TEST_F(StripesTest, ARangeIsTheNextOwnedValuesUpToAStripeEndOrTheMaximum)
{
    for (int round = 0; round < 20000; ++round) {
        const Stripes stripes = any_stripes(12);
        const int64_t last = any_value(200);
        const auto max = static_cast<int64_t>(
            std::clamp<Wide>(Wide{last} + random.between(-10, 400), 1, INT64_MAX));
        const int64_t size = random.between(1, 30);

        std::vector<int64_t> expected;
        for (Wide value = next_owned(stripes, last); value <= max;
             value = next_owned(stripes, value)) {
            expected.push_back(static_cast<int64_t>(value));
            if (static_cast<int64_t>(expected.size()) >= size && value % stripes.width == 0)
                break;
        }
        ASSERT_EQ(values_of(stripes.range_after(last, size, max)), expected) << "round " << round;
    }
}

TEST_F(StripesTest, TheWidestStripesAndRangesDoNotOverflow)
{
    for (int round = 0; round < 20000; ++round) {
        const Stripes stripes = any_stripes(max_stripe);
        const int64_t last = any_value(20 * max_stripe);
        const int64_t size = random.between(1, max_stripe);
        const Range range = stripes.range_after(last, size, INT64_MAX);

        ASSERT_EQ(range.count == 0, next_owned(stripes, last) > INT64_MAX);
        if (range.count == 0)
            continue;
        ASSERT_TRUE(range.first == next_owned(stripes, last));
        ASSERT_EQ(stripes.owner_of(range.last()), stripes.index);
        ASSERT_EQ(stripes.owned_up_to(range.last()) - stripes.owned_up_to(last), range.count);
        ASSERT_TRUE(range.count >= size || next_owned(stripes, range.last()) > INT64_MAX);
    }
}

RangeRequest request_for(const Stripes &stripes, int64_t size = 1)
{
    return {stripes, size, 1, 0, 0, INT64_MAX};
}

class RangeProtocolTest : public testing::Test
{
protected:
    RangeReply prepare(int64_t floor, const Stripes &stripes = single)
    {
        return prepare_range_record(store, "orders", stripes, floor, deadline);
    }

    RangeReply fetch(const RangeRequest &request = request_for(single))
    {
        return fetch_range(store, "orders", request, deadline);
    }

    std::string record() const { return store.records.at(path).value; }

    MemoryStore store;
    EndlessDeadline deadline;
};

TEST_F(RangeProtocolTest, ARecordOfFormatOneIsReadAndWritten)
{
    store.put(path, "format=1 index=1 count=2 stripe=1000 last=4000");
    const RangeReply reply = fetch(request_for({1, 2, 1000}));
    EXPECT_EQ(reply.range.first, 5001);
    EXPECT_EQ(reply.range.last(), 6000);
    EXPECT_EQ(record(), "format=1 index=1 count=2 stripe=1000 last=6000");
}

TEST_F(RangeProtocolTest, PreparingCreatesAndLiftsARecordButNeverLowersIt)
{
    prepare(0);
    EXPECT_EQ(record(), "format=1 index=0 count=1 stripe=100 last=0");
    prepare(250);
    EXPECT_EQ(prepare(7).status, RangeStatus::ok);
    EXPECT_EQ(fetch().range.first, 251);
}

TEST_F(RangeProtocolTest, PreparingKeepsTheHigherRecordOfAFasterClient)
{
    store.at_next_swap(Fault::none, [&] { prepare(900); });
    EXPECT_EQ(prepare(5).status, RangeStatus::ok);
    EXPECT_EQ(fetch().range.first, 901);
}

TEST_F(RangeProtocolTest, AValueOffItsStripeIsCorrectedUpward)
{
    const Stripes second{1, 3, 10};
    prepare(25, second);
    EXPECT_EQ(fetch(request_for(second)).range.first, 41);
}

TEST_F(RangeProtocolTest, ARangeLiesAboveTheCallersFloor)
{
    prepare(0);
    RangeRequest request = request_for(single);
    request.floor = 1234;
    EXPECT_EQ(fetch(request).range.first, 1235);
    EXPECT_EQ(fetch().range.first, 1301);
}

TEST_F(RangeProtocolTest, TheLoserOfARaceTakesTheNextRange)
{
    prepare(0);
    Range winner{};
    store.at_next_swap(Fault::none, [&] { winner = fetch().range; });
    EXPECT_EQ(fetch().range.first, 101);
    EXPECT_EQ(winner.first, 1);
}

TEST_F(RangeProtocolTest, ARangeDoublesWithEachLostRaceUpToTheGreatestSize)
{
    prepare(0);
    RangeRequest request = request_for(single);
    request.greatest_size = 1000;
    for (const auto &[races, size] : {std::pair{0, 100}, {1, 200}, {3, 800}, {9, 1000}}) {
        store.fault = [&, left = races](bool is_swap) mutable {
            if (is_swap && left-- > 0)
                store.put(path, record());
            return Fault::none;
        };
        EXPECT_EQ(fetch(request).range.count, size);
    }
}

TEST_F(RangeProtocolTest, EndlessConflictsEndAtTheDeadline)
{
    struct : Deadline {
        int looks = 3;
        Millis remaining() override { return Millis{--looks}; }
        int wait(int /*socket*/, int /*events*/, Millis /*limit*/) override { return 0; }
    } short_deadline;

    prepare(0);
    store.fault = [&](bool /*is_swap*/) {
        store.put(path, record());
        return Fault::none;
    };
    const RangeReply reply = fetch_range(store, "orders", request_for(single), short_deadline);
    EXPECT_EQ(reply.status, RangeStatus::unreachable);
    EXPECT_EQ(reply.range.count, 0);
}

TEST_F(RangeProtocolTest, ASwapWithoutAReplyGivesNoRange)
{
    prepare(0);
    for (const Fault fault : {Fault::lose_request, Fault::lose_reply}) {
        store.at_next_swap(fault);
        const RangeReply reply = fetch();
        EXPECT_EQ(reply.status, RangeStatus::unreachable);
        EXPECT_EQ(reply.range.count, 0);
    }
    EXPECT_EQ(fetch().range.first, 101);
}

TEST_F(RangeProtocolTest, AMissingRecordIsNotStartedAgain)
{
    EXPECT_EQ(fetch().status, RangeStatus::lost_data);
    EXPECT_TRUE(store.records.empty());
}

TEST_F(RangeProtocolTest, ARecordBelowWhatWasReceivedIsLeftAlone)
{
    prepare(199);
    RangeRequest request = request_for(single);
    request.received = 200;
    const RangeReply reply = fetch(request);
    EXPECT_EQ(reply.status, RangeStatus::lost_data);
    EXPECT_EQ(reply.error,
              "the record of key \"orders\" has gone back to 199 after giving out 200");
    EXPECT_EQ(store.swaps, 1);

    prepare(200);
    EXPECT_EQ(fetch(request).range.first, 201);
}

TEST_F(RangeProtocolTest, ARecordWithOtherStripesOrOfAnotherKindIsRefused)
{
    for (const char *value : {
             "format=1 index=1 count=1 stripe=100 last=0",
             "format=1 index=0 count=2 stripe=100 last=0",
             "format=1 index=0 count=1 stripe=10 last=0",
             "format=1 index=0 count=1 stripe=100 last=-1",
             "format=1 index=0 count=1 stripe=100 last=9223372036854775808",
             "format=1 index=0 count=1 stripe=100",
             "format=1 index=0 count=1 stripe=100 last=0 last=500",
             "format=2 index=0 count=1 stripe=100 last=0",
             "42",
         }) {
        store.put(path, value);
        EXPECT_EQ(check_range_store(store, "orders", single, deadline).status,
                  RangeStatus::mismatch);
        EXPECT_EQ(prepare(5).status, RangeStatus::mismatch);
        EXPECT_EQ(fetch().status, RangeStatus::mismatch);
        EXPECT_EQ(record(), value);
    }
}

TEST_F(RangeProtocolTest, CheckingAStoreWritesNothing)
{
    EXPECT_EQ(check_range_store(store, "orders", single, deadline).status, RangeStatus::ok);
    EXPECT_TRUE(store.records.empty());
}

TEST_F(RangeProtocolTest, TheGreatestBigintIsGivenOnceAndThenNothing)
{
    prepare(INT64_MAX - 1);
    RangeRequest pair = request_for(single);
    pair.least = 2;
    EXPECT_EQ(fetch(pair).status, RangeStatus::exhausted);
    EXPECT_EQ(values_of(fetch().range), std::vector<int64_t>{INT64_MAX});
    EXPECT_EQ(fetch().status, RangeStatus::exhausted);
    pair.least = 0;
    EXPECT_EQ(fetch(pair).status, RangeStatus::exhausted);
}

TEST_F(RangeProtocolTest, RangesShrinkNearTheMaximumButNotBelowTheLeastSize)
{
    const Stripes fine{0, 1, 1};
    prepare(0, fine);
    RangeRequest request = request_for(fine, 100000);
    request.max = 6400;
    EXPECT_EQ(fetch(request).range.count, 100);
    request.least = 500;
    EXPECT_EQ(fetch(request).range.count, 500);
}

TEST(RangeProtocol, NoValueIsGivenTwiceUnderRacesAndLostMessages)
{
    for (unsigned seed = 0; seed < 30; ++seed) {
        std::mt19937 random{seed};
        std::vector<MemoryStore> stores(1 + seed % 4);
        const auto count = static_cast<int>(stores.size());
        const int64_t width = 1 + seed % 7;
        EndlessDeadline deadline;
        std::set<int64_t> given;

        const auto fetch_from = [&](int index) {
            const RangeReply reply = fetch_range(
                stores[index], "orders",
                request_for({index, count, width}, static_cast<int64_t>(1 + random() % 20)),
                deadline);
            for (const int64_t value : values_of(reply.range))
                EXPECT_TRUE(given.insert(value).second) << value << " with seed " << seed;
        };
        for (int index = 0; index < count; ++index) {
            prepare_range_record(stores[index], "orders", {index, count, width}, 33, deadline);
            stores[index].fault = [&, index](bool is_swap) {
                if (is_swap && random() % 4 == 0)
                    fetch_from(index);
                const std::array faults{Fault::lose_request, Fault::lose_reply};
                return random() % 8 == 0 ? faults[random() % 2] : Fault::none;
            };
        }
        for (int round = 0; round < 200; ++round)
            fetch_from(static_cast<int>(random() % count));

        ASSERT_GT(given.size(), 500U);
        EXPECT_GT(*given.begin(), 33);
    }
}

} // namespace
} // namespace snowflake
