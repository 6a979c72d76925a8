// Keeping a lease: its windows, its renewals, a store that fails, and the text of its records.

#include <set>

#include "leasing.h"

namespace snowflake
{
namespace
{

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
    store.at_next_swap(Fault::lose_reply);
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
        store.at_next_swap(fault);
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
    store.at_next_swap(Fault::none, [&] { store.put("workers/0", record(0)); });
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

TEST_F(Leasing, ReleasingALostIdLeavesItsRecordAlone)
{
    LeaseKeeper a = holder("a");
    put_worker(0, start + 20s);
    const std::string before = record(0);
    a.release(deadline);
    EXPECT_EQ(record(0), before);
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
