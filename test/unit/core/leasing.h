// The fixture for tests of LeaseKeeper: servers that share one store and one clock.
#pragma once

#include <gtest/gtest.h>

#include "core/lease.h"
#include "core/store.h"
#include "fakes.h"

namespace snowflake
{

using namespace std::chrono_literals;

class Leasing : public testing::Test
{
protected:
    using Fault = MemoryStore::Fault;
    using Trouble = LeaseKeeper::Trouble;

    LeaseKeeper keeper(const std::string &owner, const char *pool = "0-3", bool reuse = true)
    {
        return {store, clock, owner, WorkerPool::parse(pool).value(), reuse, ++seed};
    }

    // A keeper that has taken its first step.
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

    MemoryStore store;
    FakeClock clock;
    EndlessDeadline deadline;
    LeaseTerms terms{10s, 10s};
    uint64_t seed = 0;
    const UnixTime start = clock.now;
    const UnixTime unused = from_unix_ms(0); // where the first window of an id begins
};

} // namespace snowflake
