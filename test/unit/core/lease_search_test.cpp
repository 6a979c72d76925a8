// Which worker id of its pool a server leases.

#include "leasing.h"

namespace snowflake
{
namespace
{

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
    store.at_next_swap(Fault::none, [&] { put_worker(0, start + 10s); });
    expect_lease(holder("a"), 1, unused, start + 10s);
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
    LeaseKeeper first = holder("clone");
    LeaseKeeper second = holder("clone");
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

} // namespace
} // namespace snowflake
