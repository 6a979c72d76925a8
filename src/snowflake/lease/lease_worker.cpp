#include "snowflake/lease/lease_worker.h"

#include <unistd.h>

#include "core/lease.h"
#include "pg/background_worker.h"
#include "pg/system_clock.h"
#include "pg/wait.h"
#include "snowflake/lease/lease_state.h"
#include "snowflake/lease/settings.h"
#include "snowflake/settings.h"
#include "snowflake/worker_id.h"
#include "stores/open_store.h"
#include "stores/settings.h"

extern "C" {
#include "access/xlog.h"
#include "postmaster/postmaster.h"
#include "storage/ipc.h"

PGDLLEXPORT void pg_snowflake_lease_main(Datum argument);
}

namespace snowflake
{

Shared<LeaseState> lease_state;

namespace
{

constexpr Millis release_time{1000};

// Renewals fall due by the wall clock, which can jump during a sleep.
constexpr Millis longest_sleep{1000};

// Nothing tells a worker that its server has been promoted.
constexpr Millis promotion_poll{100};

bool registered;
SystemClock system_clock;

WorkerPool configured_pool()
{
    const int datacenter = own_snowflake_settings.datacenter_id;
    return datacenter == unset ? lease_settings.worker_pool
                               : lease_settings.worker_pool.in_datacenter(datacenter);
}

// This server's name in the store, which is the same after a restart. The name only says which id
// the server would like back, so it does no harm if clones share it.
std::string owner_name()
{
    std::array<char, 65> host{};
    gethostname(host.data(), host.size() - 1);
    return std::string{host.data()} + "-" + std::to_string(PostPortNumber) + "-" +
           std::to_string(std::hash<std::string_view>{}(DataDir) % 100000);
}

// The store and the keeper for one set of settings. A reload that changes any of those settings
// ends the tenancy, and begins another.
struct Tenancy {
    explicit Tenancy(uint64 seed) : keeper(store(), system_clock, owner_name(), pool, reuse, seed)
    {
    }

    Store &store() const
    {
        if (!opened)
            throw OutOfDescriptors{};
        return opened->store();
    }

    bool matches_settings() const
    {
        return url == lease_settings.coordinator && pool == configured_pool() &&
               reuse == lease_settings.worker_reuse && allow_unsafe == lease_settings.allow_unsafe;
    }

    const std::string url = lease_settings.coordinator;
    const WorkerPool pool = configured_pool();
    const bool reuse = lease_settings.worker_reuse;
    const bool allow_unsafe = lease_settings.allow_unsafe;
    const std::unique_ptr<OpenStore> opened = OpenStore::open({url, "", "", false, allow_unsafe});
    LeaseKeeper keeper;
};

// On the heap and never on the stack, so that an error skips no destructor.
Tenancy *tenancy;

void begin_tenancy()
{
    prepare_for_stores();
    health_table->forget(coordinator_id);
    uint64 seed = 0;
    if (!pg_strong_random(&seed, sizeof seed))
        ereport(ERROR, errcode(ERRCODE_INTERNAL_ERROR), errmsg("could not generate a lease token"));
    without_postgres([&] { tenancy = new Tenancy(seed); });
}

// A backend keeps using the lease that it has read until the published settings have a new edition.
// So a lease is withdrawn by reissuing them.
void withdraw_lease()
{
    lease_state->publish({});
    published_snowflake_settings->reissue();
}

void end_tenancy()
{
    withdraw_lease();
    LatchDeadline deadline(release_time);
    without_postgres([&] {
        tenancy->keeper.release(deadline);
        delete std::exchange(tenancy, nullptr);
    });
    deadline.rethrow();
}

void log_changes(const LeaseReport &before, const LeaseReport &after, bool is_new_fault)
{
    const bool troubled = after.trouble != LeaseKeeper::Trouble::none;
    if (troubled && (after.trouble != before.trouble || is_new_fault))
        ereport(WARNING, errmsg("could not lease a worker id: %s", after.last_error),
                errhint("%s", hint_for(after)));
    if (!troubled && after.lease &&
        (!before.lease || before.lease->worker != after.lease->worker ||
         before.trouble != after.trouble))
        ereport(LOG, errmsg("leased worker id %lld", static_cast<long long>(after.lease->worker)));
}

// Records in the health table what a step has shown about the store. Returns whether the step has
// found a new fault that needs an operator.
bool note_health(LeaseKeeper::Trouble trouble, const StoreFailure &failure)
{
    if (trouble != LeaseKeeper::Trouble::store_failed) {
        health_table->note_answer(coordinator_id);
        return false;
    }
    const StoreFault before = health_table->health(coordinator_id).fault;
    const StoreFault fault = std::max(failure.fault, StoreFault::unreachable);
    health_table->note_failure(coordinator_id, {fault, failure.error, failure.remedy});
    return fault > StoreFault::unreachable && fault != before;
}

// Takes one step of the keeper, and publishes the result. Returns how long the worker may sleep.
Millis keep_lease()
{
    const LeaseReport before = lease_state->report();
    const LeaseTerms terms{Millis{lease_settings.window_ms}, own_snowflake_settings.max_drift()};
    LeaseKeeper &keeper = tenancy->keeper;
    const int64 turns = keeper.turns();
    StoreFailure failure{};
    Millis pause{};

    LatchDeadline deadline(store_settings.background_timeout(), &ShutdownRequestPending);
    without_postgres([&] {
        pause = keeper.step(terms, lease_state->take_wanted(), deadline);
        failure = keep_failure(keeper.failure());
    });
    deadline.rethrow();
    if (ShutdownRequestPending != 0 || keeper.turns() == turns)
        return std::min(pause, longest_sleep);

    LeaseReport after = before;
    after.lease = keeper.lease();
    after.trouble = keeper.trouble();
    if (after.trouble != LeaseKeeper::Trouble::none)
        strlcpy(after.last_error, failure.error, sizeof after.last_error);
    const bool is_new_fault = note_health(after.trouble, failure);
    if (before.lease && (!after.lease || after.lease->worker != before.lease->worker))
        withdraw_lease();
    lease_state->publish(after);
    log_changes(before, after, is_new_fault);

    // A shorter window means more writes, which fill the store faster. So its space is checked
    // sooner.
    if (after.trouble == LeaseKeeper::Trouble::none) {
        LatchDeadline spare_time(std::max(pause, store_settings.store_timeout()),
                                 &ShutdownRequestPending);
        check_space(tenancy->store(), coordinator_id, "the store of pg_snowflake.coordinator",
                    std::min(space_check_interval, 6 * terms.window), spare_time);
        spare_time.rethrow();
        pause -= spare_time.spent();
    }
    return std::clamp(pause, Millis{0}, longest_sleep);
}

} // namespace

const char *hint_for(const LeaseReport &report)
{
    if (report.trouble == LeaseKeeper::Trouble::searching)
        return "Try again. A pg_snowflake.worker_pool that begins with free ids is searched "
               "sooner.";
    if (report.trouble == LeaseKeeper::Trouble::pool_used_up)
        return "Add ids that the layouts have room for to pg_snowflake.worker_pool, and reload the "
               "configuration.";

    const StoreReport store = health_table->report(coordinator_id);
    if (store.health.fault == StoreFault::unsafe)
        return psprintf("%s Or accept the risk of repeated IDs, on this server, with: "
                        "ALTER SYSTEM SET pg_snowflake.coordinator_allow_unsafe = on; "
                        "SELECT pg_reload_conf();",
                        store.remedy);
    if (store.remedy[0] != '\0')
        return pstrdup(store.remedy);
    return "Check the store and the login that pg_snowflake.coordinator names. IDs resume by "
           "themselves once it answers. If it is only slow, raise pg_snowflake.store_timeout.";
}

// pg_upgrade starts each server several times, and generates no ID.
void register_lease_worker()
{
    if (IsBinaryUpgrade)
        return;
    BackgroundWorker worker = describe_worker("pg_snowflake lease", "pg_snowflake_lease_main", 1);
    RegisterBackgroundWorker(&worker);
    registered = true;
}

bool has_lease_worker()
{
    return registered;
}

} // namespace snowflake

void pg_snowflake_lease_main(Datum /*argument*/)
{
    using namespace snowflake;

    start_worker();
    while (begin_turn()) {
        // Reading the settings publishes a reload. A busy backend does not reload by itself, and
        // there may be no other process to tell it.
        if (has_shared_memory())
            snowflake_settings();

        const bool leases = worker_source(own_snowflake_settings) == WorkerSource::lease;
        const bool wanted = leases && (own_snowflake_settings.standby_ids || !RecoveryInProgress());
        if (tenancy != nullptr && !(wanted && tenancy->matches_settings()))
            end_tenancy();
        if (tenancy == nullptr && wanted) {
            lease_state->set_worker_latch(MyLatch);
            begin_tenancy();
        }
        const Millis idle = leases ? promotion_poll : std::chrono::hours{1};
        sleep_on_latch(wanted ? keep_lease() : idle, WaitFor::work);
    }
    if (tenancy != nullptr)
        end_tenancy();

    // Any other status would tell the postmaster never to start this worker again.
    proc_exit(1);
}
