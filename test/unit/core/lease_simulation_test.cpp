// Servers that lease from one store and issue IDs, under faults drawn from a seed.
//
// A server keeps nothing across a restart, not even the database's ceiling, so only its leases
// stand between it and a duplicate. Ticks hold few IDs and clocks are set back often, so that the
// same ticks really recur.

#include <gtest/gtest.h>

#include <deque>
#include <unordered_set>

#include "core/lease.h"
#include "core/store.h"
#include "core/tick_counter.h"
#include "fakes.h"

namespace snowflake
{
namespace
{

using namespace std::chrono_literals;

constexpr Layout layout{1577836800000, 100, 41, 10, 0, 2, false, 0};
constexpr LeaseTerms terms{1s, 1500ms};
constexpr Millis turn = 30ms;

class Dice
{
public:
    explicit Dice(uint64_t seed) : random_(seed) {}

    uint64_t next() { return random_(); }
    bool one_in(uint64_t n) { return random_() % n == 0; }
    Millis up_to(Millis limit) { return Millis(random_() % (limit.count() + 1)); }

private:
    std::mt19937_64 random_;
};

// The network in front of the store. It also checks every write that lands.
class FaultyStore final : public Store
{
public:
    bool faulty = true;
    std::function<void()> meanwhile; // what other servers do while a call is on its way
    int late_writes = 0;

    explicit FaultyStore(Dice &dice) : dice_(dice) {}

    Reply read(const std::string &key, Deadline &deadline) override
    {
        return travel() ? records_.read(key, deadline) : lost();
    }

    Reply swap(const std::string &key, const std::optional<Record> &expected,
               const std::string &value, Deadline & /*deadline*/) override
    {
        if (!travel())
            return lost();
        if (strikes()) {
            delayed_.push_back({key, expected, value});
            return lost();
        }
        Reply reply = land({key, expected, value});
        return strikes() ? lost() : reply;
    }

private:
    struct Write {
        std::string key;
        std::optional<Record> expected;
        std::string value;
    };

    static Reply lost() { return {Reply::Status::failed, {}, "no answer"}; }
    bool strikes() { return faulty && dice_.one_in(10); }

    // Whether the request arrives.
    bool travel()
    {
        if (strikes())
            meanwhile();
        if (!delayed_.empty() && dice_.one_in(3)) {
            late_writes += land(delayed_.front()).status == Reply::Status::ok ? 1 : 0;
            delayed_.pop_front();
        }
        return !strikes();
    }

    Reply land(const Write &write)
    {
        EndlessDeadline deadline;
        const auto before = records_.find(write.key);
        Reply reply = records_.swap(write.key, write.expected, write.value, deadline);
        if (before && reply.status == Reply::Status::ok) {
            EXPECT_GE(record_number(write.value, "ceiling"),
                      record_number(before->value, "ceiling"))
                << "a ceiling fell";
        }
        return reply;
    }

    Dice &dice_;
    MemoryStore records_;
    std::deque<Write> delayed_;
};

struct Server {
    std::string name;
    FakeClock clock;
    std::optional<LeaseKeeper> keeper;
    std::optional<TickCounter> counter;
    std::optional<Lease> grant; // a backend's copy, which can be long out of date
    UnixTime wanted = distant_past;
    Uptime paused_until{};
    bool in_store_call = false;
    int64_t last_id = -1;
    int issued = 0;
};

class Simulation
{
public:
    Simulation(uint64_t seed, const char *pool, bool reuse)
        : dice_(seed), pool_(WorkerPool::parse(pool).value()), reuse_(reuse)
    {
        store.meanwhile = [this] { run(servers[dice_.next() % servers.size()]); };
        const std::array names{"a", "b", "clone", "clone"};
        for (size_t i = 0; i < servers.size(); ++i) {
            servers[i].name = names[i];
            servers[i].clock.now += dice_.up_to(2s) - 1s;
            restart(servers[i]);
        }
    }

    void run_for(Millis time)
    {
        for (; time > 0ms && !testing::Test::HasFailure(); time -= turn) {
            true_time_.pass(turn);
            for (Server &server : servers) {
                server.clock.pass(turn);
                if (store.faulty)
                    harm(server);
                run(server);
            }
        }
    }

    void heal()
    {
        store.faulty = false;
        for (Server &server : servers)
            server.clock.now = true_time_.now;
    }

private:
    void restart(Server &server)
    {
        server.keeper.emplace(store, server.clock, server.name, pool_, reuse_, dice_.next());
        server.counter.emplace(server.clock.up);
        server.grant.reset();
        server.last_id = -1;
    }

    void harm(Server &server)
    {
        if (dice_.one_in(100))
            server.clock.now = true_time_.now + dice_.up_to(6s) - 3s;
        if (dice_.one_in(150))
            server.paused_until = server.clock.up + dice_.up_to(3s);
        if (dice_.one_in(150)) {
            server.in_store_call = true;
            if (dice_.one_in(2))
                server.keeper->release(deadline_);
            server.in_store_call = false;
            restart(server);
        }
    }

    void run(Server &server)
    {
        if (server.clock.up < server.paused_until)
            return;
        draw(server, dice_.one_in(20) ? 80 : 1);
        if (!std::exchange(server.in_store_call, true)) {
            server.keeper->step(terms, std::exchange(server.wanted, distant_past), deadline_);
            server.in_store_call = false;
            if (!server.grant || dice_.one_in(4))
                server.grant = server.keeper->lease();
        }
    }

    void draw(Server &server, int count)
    {
        for (; server.grant && count > 0; --count) {
            const Lease &grant = *server.grant;
            const Draw draw =
                server.counter->take(layout,
                                     {grant.worker, 1, grant.begin - 1ms, grant.end - 1ms,
                                      distant_past, terms.max_drift, true},
                                     server.clock);
            server.wanted = std::max(server.wanted, draw.tick_start);
            if (draw.status != Draw::Status::granted)
                return;
            ASSERT_TRUE(ids_.insert(draw.ids.next).second) << "ID " << draw.ids.next << " repeats";
            ASSERT_GT(draw.ids.next, std::exchange(server.last_id, draw.ids.next));
            ++server.issued;
        }
    }

    Dice dice_;
    const WorkerPool pool_;
    const bool reuse_;
    FakeClock true_time_;
    EndlessDeadline deadline_;
    std::unordered_set<int64_t> ids_;

public:
    FaultyStore store{dice_};
    std::array<Server, 4> servers;
};

// `holders` of the four servers must get going once the faults have ended.
void simulate(const char *pool, bool reuse, int holders)
{
    int late_writes = 0;
    for (uint64_t seed = 1; seed <= 25 && !testing::Test::HasFailure(); ++seed) {
        SCOPED_TRACE("seed " + std::to_string(seed));
        Simulation simulation(seed, pool, reuse);
        simulation.run_for(40s);
        simulation.heal();
        simulation.run_for(12s);
        late_writes += simulation.store.late_writes;

        int issued_so_far = 0;
        for (Server &server : simulation.servers)
            issued_so_far += std::exchange(server.issued, 0);
        EXPECT_GT(issued_so_far, 500);

        simulation.run_for(3s);
        std::unordered_set<int64_t> workers;
        for (const Server &server : simulation.servers)
            if (server.issued > 0 && server.keeper->trouble() == LeaseKeeper::Trouble::none)
                workers.insert(server.keeper->lease()->worker);
        EXPECT_EQ(workers.size(), holders);
    }
    EXPECT_GT(late_writes, 0);
}

TEST(LeaseSimulation, NoIdRepeatsAndAllRecoverInAPoolThatJustSuffices)
{
    simulate("0-3", true, 4);
}

TEST(LeaseSimulation, NoIdRepeatsAndEveryIdIsPutToUseInAPoolThatIsTooSmall)
{
    simulate("0-1", true, 2);
}

TEST(LeaseSimulation, NoIdRepeatsAndAllRecoverWithoutReuse)
{
    simulate("0-1023", false, 4);
}

} // namespace
} // namespace snowflake
