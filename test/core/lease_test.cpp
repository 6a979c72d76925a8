// The rules of leasing, one by one.

#include <gtest/gtest.h>

#include <set>

#include "core/lease.h"
#include "core/record_text.h"
#include "fakes.h"

namespace snowflake
{
namespace
{

using namespace std::chrono_literals;
using Fault = MemoryStore::Fault;
using Trouble = LeaseKeeper::Trouble;

std::vector<int64_t> ids_of(const WorkerPool &pool)
{
    std::vector<int64_t> ids;
    for (int64_t index = 0; index < pool.size(); ++index)
        ids.push_back(pool.at(index));
    return ids;
}

TEST(WorkerPool, ListsItsSpansInOrder)
{
    const WorkerPool pool = WorkerPool::parse(" 0 - 2, 7,9-10 ").value();
    EXPECT_EQ(ids_of(pool), (std::vector<int64_t>{0, 1, 2, 7, 9, 10}));
    for (const int64_t id : {0, 2, 7, 9, 10})
        EXPECT_TRUE(pool.contains(id)) << id;
    for (const int64_t id : {-1, 3, 6, 8, 11})
        EXPECT_FALSE(pool.contains(id)) << id;
}

TEST(WorkerPool, RefusesWhatIsNotRisingIds)
{
    for (const char *text : {"", " ", ",", "1,", ",1", "-1", "1-", "2-1", "1-2-3", "1,1", "0-5,5-9",
                             "4,2", "1 2", "a", "0x10", "1.5", "2147483648", "0-2147483648"})
        EXPECT_FALSE(WorkerPool::parse(text)) << text;
}

TEST(WorkerPool, ReachesItsLimitsAndNoFurther)
{
    EXPECT_EQ(WorkerPool::parse("0-2147483647")->size(), int64_t{1} << 31);

    std::string text = "0";
    for (size_t span = 1; span < WorkerPool::max_spans; ++span)
        text += "," + std::to_string(2 * span);
    EXPECT_EQ(WorkerPool::parse(text).value().size(), WorkerPool::max_spans);
    EXPECT_FALSE(WorkerPool::parse(text + ",1000"));
}

TEST(WorkerPool, InADatacenterKeepsTheMachinesThatExist)
{
    EXPECT_EQ(ids_of(WorkerPool::parse("1, 30-40, 50")->in_datacenter(2)),
              (std::vector<int64_t>{65, 94, 95}));
    EXPECT_EQ(WorkerPool::parse("32-63")->in_datacenter(0).size(), 0);
}

class Leasing : public testing::Test
{
protected:
    LeaseKeeper keeper(const std::string &owner, const char *pool = "0-3", bool reuse = true)
    {
        return {store, clock, owner, WorkerPool::parse(pool).value(), reuse, ++seed};
    }

    LeaseKeeper holder(const std::string &owner, const char *pool = "0-3", bool reuse = true)
    {
        LeaseKeeper made = keeper(owner, pool, reuse);
        step(made);
        return made;
    }

    Millis step(LeaseKeeper &keeper, UnixTime issued = distant_past)
    {
        return keeper.step(terms, issued, deadline);
    }

    void expect_lease(const LeaseKeeper &keeper, int64_t worker, UnixTime begin, UnixTime end)
    {
        ASSERT_TRUE(keeper.lease()) << keeper.failure().error;
        EXPECT_EQ(keeper.lease()->worker, worker);
        EXPECT_EQ(to_unix_ms(keeper.lease()->begin), to_unix_ms(begin));
        EXPECT_EQ(to_unix_ms(keeper.lease()->end), to_unix_ms(end));
    }

    void put_worker(int64_t worker, UnixTime ceiling, const std::string &more = "owner=other")
    {
        store.put("workers/" + std::to_string(worker),
                  make_record("ceiling=" + std::to_string(to_unix_ms(ceiling)) + " " + more));
    }

    std::string record(int64_t worker)
    {
        return store.records.at("workers/" + std::to_string(worker)).value;
    }

    UnixTime ceiling(int64_t worker)
    {
        return from_unix_ms(record_number(record(worker), "ceiling").value());
    }

    // Runs `action` just before the next swap, which then meets the fault that it returns.
    void at_next_swap(const std::function<Fault()> &action)
    {
        store.fault = [action, done = false](bool is_swap) mutable {
            return is_swap && !std::exchange(done, true) ? action() : Fault::none;
        };
    }

    MemoryStore store;
    FakeClock clock;
    EndlessDeadline deadline;
    LeaseTerms terms{10s, 10s};
    uint64_t seed = 0;
    const UnixTime start = clock.now;
    const UnixTime unused = from_unix_ms(0);
};

TEST_F(Leasing, ServersTakeTheLowestFreeIds)
{
    for (const int64_t worker : {4, 5, 9})
        expect_lease(holder("s" + std::to_string(worker), "4-5,9"), worker, unused, start + 10s);
    EXPECT_EQ(ceiling(9), start + 10s);
}

TEST_F(Leasing, AnIdWhoseCeilingHasPassedIsFree)
{
    put_worker(0, start + 1ms);
    put_worker(1, start);
    expect_lease(holder("a"), 1, start, start + 10s);
}

TEST_F(Leasing, TheLoserOfARaceTakesAnotherId)
{
    at_next_swap([&] {
        put_worker(0, start + 10s);
        return Fault::none;
    });
    expect_lease(holder("a"), 1, unused, start + 10s);
}

TEST_F(Leasing, RenewsAtHalfWindow)
{
    LeaseKeeper a = keeper("a");
    EXPECT_EQ(step(a), 5s);
    clock.pass(4999ms);
    EXPECT_EQ(step(a), 1ms);
    EXPECT_EQ(ceiling(0), start + 10s);

    clock.pass(1ms);
    EXPECT_EQ(step(a), 5s);
    expect_lease(a, 0, unused, start + 15s);
    EXPECT_EQ(ceiling(0), start + 15s);
}

TEST_F(Leasing, RenewsEarlyToCoverBorrowedTime)
{
    LeaseKeeper a = holder("a");
    step(a, start + 8s);
    expect_lease(a, 0, unused, start + 18s);
    EXPECT_EQ(ceiling(0), start + 18s);
}

TEST_F(Leasing, AClockSetBackLeavesTheCeilingButTheRecordStillChanges)
{
    LeaseKeeper a = holder("a");
    const std::string before = record(0);
    clock.now -= 1h;
    clock.pass(5s);
    step(a);
    expect_lease(a, 0, unused, start + 10s);
    EXPECT_EQ(ceiling(0), start + 10s);
    EXPECT_NE(record(0), before);
}

TEST_F(Leasing, AClaimWithoutAReplyGrantsNothingAndIsFollowedByAFreshWindow)
{
    at_next_swap([] { return Fault::lose_reply; });
    LeaseKeeper a = keeper("a");
    const Millis pause = step(a);
    EXPECT_FALSE(a.lease());
    EXPECT_EQ(a.trouble(), Trouble::store_failed);
    EXPECT_EQ(a.failure().error, "no answer");

    clock.pass(pause);
    step(a);
    expect_lease(a, 0, start + 10s, start + 20s);
    EXPECT_EQ(a.trouble(), Trouble::none);
}

TEST_F(Leasing, ARenewalWithoutAReplyGrantsNothingAndKeepsTheBeginning)
{
    for (const Fault fault : {Fault::lose_request, Fault::lose_reply}) {
        store.records.clear();
        clock.now = start;
        LeaseKeeper a = holder("a");
        at_next_swap([fault] { return fault; });
        clock.pass(5s);
        step(a);
        expect_lease(a, 0, unused, start + 10s);

        clock.pass(1s);
        step(a);
        expect_lease(a, 0, unused, start + 16s);
    }
}

TEST_F(Leasing, ARenewalSurvivesItsOwnWriteLandingLate)
{
    LeaseKeeper a = holder("a");
    at_next_swap([&] {
        store.put("workers/0", record(0));
        return Fault::none;
    });
    clock.pass(5s);
    step(a);
    expect_lease(a, 0, unused, start + 15s);
}

TEST_F(Leasing, AFailedStoreIsLeftAloneUntilTheRetry)
{
    int calls = 0;
    store.fault = [&](bool) { return ++calls, Fault::lose_request; };
    LeaseKeeper a = keeper("a");
    clock.pass(step(a) - 1ms);
    EXPECT_EQ(step(a, start + 1h), 1ms);
    EXPECT_EQ(calls, 1);
}

TEST_F(Leasing, AHolderThatSleptPastItsWindowTakesAnotherId)
{
    LeaseKeeper a = holder("a");
    clock.pass(11s);
    expect_lease(holder("b"), 0, start + 10s, start + 21s);
    step(a);
    expect_lease(a, 1, unused, start + 21s);
}

TEST_F(Leasing, AHolderThatGetsItsIdBackSkipsTheWindowInBetween)
{
    LeaseKeeper a = holder("a", "0");
    clock.pass(11s);
    holder("b", "0");
    step(a);
    EXPECT_EQ(a.trouble(), Trouble::pool_used_up);
    expect_lease(a, 0, unused, start + 10s);

    clock.pass(10s);
    step(a);
    expect_lease(a, 0, start + 21s, start + 31s);
}

TEST_F(Leasing, ARestartPrefersTheIdLastHeldButNotItsWindow)
{
    put_worker(0, start + 1s);
    holder("a");
    clock.pass(2s);
    expect_lease(holder("a"), 1, start + 10s, start + 20s);
}

TEST_F(Leasing, TheIdLastHeldIsLeftToItsNewHolder)
{
    holder("a");
    put_worker(0, start + 10s);
    expect_lease(holder("a"), 1, unused, start + 10s);
}

TEST_F(Leasing, TheIdLastHeldMustStillBeInThePool)
{
    holder("a");
    expect_lease(holder("a", "2-3"), 2, unused, start + 10s);
}

TEST_F(Leasing, AnIdUsedFurtherAheadThanMaxDriftIsPassedOver)
{
    holder("a");
    clock.now -= 1ms;
    expect_lease(holder("a"), 1, unused, clock.now + 10s);
}

TEST_F(Leasing, TwoServersOfOneNameSettleOnDifferentIds)
{
    LeaseKeeper first = holder("twin");
    LeaseKeeper second = holder("twin");
    for (int round = 0; round < 5; ++round) {
        clock.pass(5s);
        step(first);
        step(second);
        EXPECT_EQ(first.lease()->worker, 1);
        EXPECT_EQ(second.lease()->worker, 0);
    }
}

TEST_F(Leasing, AFullPoolIsRefusedWhileItsHoldersRenew)
{
    LeaseKeeper a = holder("a", "0");
    LeaseKeeper b = keeper("b", "0");
    for (int second = 0; second < 60; ++second, clock.pass(1s)) {
        step(a);
        step(b);
    }
    EXPECT_FALSE(b.lease());
    EXPECT_EQ(b.trouble(), Trouble::pool_used_up);
    EXPECT_EQ(b.failure().error,
              "all 1 worker ids of the pool are held, or were used further ahead than max_drift");
}

TEST_F(Leasing, ARecordThatStopsChangingIsTakenAfterAWindow)
{
    put_worker(0, start + 15s);
    LeaseKeeper a = holder("a", "0");
    clock.pass(9s);
    step(a);
    EXPECT_FALSE(a.lease());
    clock.pass(1s);
    step(a);
    expect_lease(a, 0, start + 15s, start + 25s);
}

TEST_F(Leasing, AReleasedIdIsTakenAtOnceFromItsCeiling)
{
    LeaseKeeper a = holder("a", "0");
    a.release(deadline);
    EXPECT_FALSE(a.lease());
    expect_lease(holder("b", "0"), 0, start + 10s, start + 20s);
}

TEST_F(Leasing, ReleasedIdsComeLastAndTheNearestFirst)
{
    put_worker(0, start + 9s, "released=1");
    put_worker(1, start + 2s, "released=1");
    put_worker(2, start + 11s, "released=1");
    EXPECT_EQ(holder("a").lease().value().worker, 3);
    EXPECT_EQ(holder("b").lease().value().worker, 1);
    EXPECT_EQ(holder("c").lease().value().worker, 0);
    EXPECT_FALSE(holder("d").lease());
}

TEST_F(Leasing, ReleasingALostIdLeavesItsRecordAlone)
{
    LeaseKeeper a = holder("a");
    put_worker(0, start + 20s);
    const std::string before = record(0);
    a.release(deadline);
    EXPECT_EQ(record(0), before);
}

TEST_F(Leasing, WithoutReuseEveryStartTakesANewIdUntilNoneIsLeft)
{
    for (const int64_t worker : {0, 1, 2, 3}) {
        LeaseKeeper a = holder("a", "0-3", false);
        expect_lease(a, worker, unused, clock.now + 10s);
        a.release(deadline);
        clock.pass(1h);
    }
    LeaseKeeper last = holder("a", "0-3", false);
    EXPECT_FALSE(last.lease());
    EXPECT_EQ(last.failure().error,
              "all 4 worker ids of the pool have been used, and worker_reuse is off");

    // That is final, so the store is not asked again.
    store.fault = [](bool) { return Fault::lose_request; };
    clock.pass(1s);
    step(last);
    EXPECT_EQ(last.trouble(), Trouble::pool_used_up);
}

TEST_F(Leasing, WithoutReuseUsedIdsAreNotReadOneByOne)
{
    for (int64_t worker = 0; worker < 3000; ++worker)
        put_worker(worker, start - 1h);
    int calls = 0;
    store.fault = [&](bool) { return ++calls, Fault::none; };
    EXPECT_EQ(holder("a", "0-4194303", false).lease().value().worker, 3000);
    EXPECT_LT(calls, 30);
}

TEST_F(Leasing, WithoutReuseAnUnusedIdBelowUsedOnesIsFound)
{
    for (const int64_t worker : {1, 2, 3})
        put_worker(worker, start - 1h);
    EXPECT_EQ(holder("a", "0-3", false).lease().value().worker, 0);
}

TEST_F(Leasing, ALongSearchGoesOnInTheNextStepAndDoesNotBlameTheStore)
{
    for (int64_t worker = 0; worker < 25; ++worker)
        put_worker(worker, start + 1h);
    store.fault = [&](bool) { return clock.pass(300ms), Fault::none; };

    LeaseKeeper a = keeper("a", "0-99");
    for (const Trouble expected : {Trouble::searching, Trouble::searching, Trouble::none}) {
        EXPECT_EQ(step(a) == 0ms, expected == Trouble::searching);
        EXPECT_EQ(a.trouble(), expected);
    }
    EXPECT_EQ(a.lease().value().worker, 25);
}

TEST_F(Leasing, RetriesBackOffAndServersThatFailedTogetherSpreadOut)
{
    store.fault = [](bool) { return Fault::lose_request; };
    std::set<Millis> last_pauses;
    for (int server = 0; server < 20; ++server) {
        LeaseKeeper a = keeper("a");
        Millis pause{};
        for (const Millis longest : {100ms, 200ms, 400ms, 800ms, 1600ms, 2000ms, 2000ms}) {
            clock.pass(pause = step(a));
            EXPECT_LE(pause, longest);
            EXPECT_GE(pause, longest / 2);
        }
        last_pauses.insert(pause);
    }
    EXPECT_GT(last_pauses.size(), 15U);
}

TEST_F(Leasing, WithoutReuseClaimsThatGetNoAnswerUseUpNoId)
{
    store.fault = [](bool is_swap) { return is_swap ? Fault::lose_reply : Fault::none; };
    LeaseKeeper a = keeper("a", "0-3", false);
    for (int attempt = 0; attempt < 10; ++attempt)
        clock.pass(step(a));
    EXPECT_FALSE(a.lease());

    store.fault = [](bool) { return Fault::none; };
    step(a);
    expect_lease(a, 0, unused, clock.now + 10s);
    EXPECT_EQ(store.records.size(), 1U);
}

TEST_F(Leasing, ARecordThatCannotBeUnderstoodBlocksItsId)
{
    store.put("workers/0", "format=2 ceiling=0 released=1");
    store.put("workers/1", "format=1 ceiling=-5 released=1");
    store.put("workers/2", "format=1 ceiling=9223372036854775807 released=1");
    store.put("workers/3", "");
    store.put("workers/4", "format=1 ceiling=0 released=1 ceiling=9000000000000");
    LeaseKeeper a = holder("a", "0-4");
    clock.pass(24h);
    step(a);
    EXPECT_EQ(a.trouble(), Trouble::pool_used_up);
    EXPECT_EQ(store.swaps, 5);
}

TEST_F(Leasing, AHolderGivesUpARecordThatHasItsTokenButNoCeiling)
{
    LeaseKeeper renews = holder("a", "0");
    LeaseKeeper releases = holder("b", "1");
    for (const int64_t worker : {0, 1}) {
        const std::string token{record_field(record(worker), "token").value()};
        store.put("workers/" + std::to_string(worker), make_record("ceiling=x token=" + token));
    }
    const int swaps = store.swaps;

    clock.pass(5s);
    step(renews);
    releases.release(deadline);
    expect_lease(renews, 0, unused, start + 10s);
    EXPECT_EQ(renews.trouble(), Trouble::pool_used_up);
    EXPECT_EQ(store.swaps, swaps);
}

TEST_F(Leasing, AnOwnersNameIsMadeSafeForKeysAndRecords)
{
    holder("db/1 ceiling=0\xc3");
    EXPECT_EQ(record_field(record(0), "owner"), "db_1_ceiling_0_");
    EXPECT_TRUE(store.find("owners/db_1_ceiling_0_"));
}

// Stores outlive versions of the extension. Never change the records that this test puts.
TEST_F(Leasing, RecordsOfFormatOneStayReadable)
{
    store.put("owners/db1-5432-40213", "format=1 worker=2");
    store.put("workers/2", "format=1 owner=db1-5432-40213 token=9182736455463728190 "
                           "ceiling=1767225604000 serial=41 released=1");
    expect_lease(holder("db1-5432-40213"), 2, start + 4s, start + 14s);

    const std::string written = record(2);
    const std::string token{record_field(written, "token").value()};
    EXPECT_EQ(written, "format=1 owner=db1-5432-40213 token=" + token +
                           " ceiling=1767225614000 serial=42 released=0");
}

} // namespace
} // namespace snowflake
