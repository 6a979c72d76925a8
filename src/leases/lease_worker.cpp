#include "leases/lease_worker.h"

#include <unistd.h>

#include "core/lease.h"
#include "leases/lease_state.h"
#include "leases/settings.h"
#include "server/background_worker.h"
#include "server/system_clock.h"
#include "server/wait.h"
#include "snowflake/settings.h"
#include "snowflake/worker_id.h"
#include "store_access/latch_deadline.h"
#include "store_access/store_call.h"

extern "C" {
#include "postmaster/postmaster.h"
#include "storage/ipc.h"

PGDLLEXPORT void pg_snowflake_lease_main(Datum argument);
}

namespace snowflake
{

Shared<LeaseState> lease_state;

namespace
{

constexpr Millis step_time{3000};
constexpr Millis release_time{1000};

// Renewals fall due by the wall clock, which can jump during a sleep.
constexpr Millis longest_sleep{1000};

bool registered;
SystemClock system_clock;

WorkerPool configured_pool()
{
    const int datacenter = own_snowflake_settings.datacenter_id;
    return datacenter == unset ? lease_settings.worker_pool
                               : lease_settings.worker_pool.in_datacenter(datacenter);
}

// The same after a restart. It only states a preference, so clones may share it.
std::string owner_name()
{
    std::array<char, 65> host{};
    gethostname(host.data(), host.size() - 1);
    return std::string{host.data()} + "-" + std::to_string(PostPortNumber) + "-" +
           std::to_string(std::hash<std::string_view>{}(DataDir) % 100000);
}

// A lease under one set of settings.
struct Tenancy {
    Tenancy(const StoreAdapters &adapters, uint64 seed)
        : store(adapters.open_store({url, "", "", false})),
          keeper(*store, system_clock, owner_name(), pool, reuse, seed)
    {
    }

    bool matches_settings() const
    {
        return url == lease_settings.coordinator && pool == configured_pool() &&
               reuse == lease_settings.worker_reuse;
    }

    const std::string url = lease_settings.coordinator;
    const WorkerPool pool = configured_pool();
    const bool reuse = lease_settings.worker_reuse;
    const std::unique_ptr<Store> store;
    LeaseKeeper keeper;
};

// On the heap and never on the stack, so that an error skips no destructor.
Tenancy *tenancy;

void begin_tenancy()
{
    const StoreAdapters &adapters = store_adapters();
    uint64 seed = 0;
    if (!pg_strong_random(&seed, sizeof seed))
        ereport(ERROR, errcode(ERRCODE_INTERNAL_ERROR), errmsg("could not generate a lease token"));
    without_postgres([&] { tenancy = new Tenancy(adapters, seed); });
}

// A backend goes on with the lease that it has read until the edition changes.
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

void log_changes(const LeaseReport &before, const LeaseReport &after)
{
    const bool troubled = after.trouble != LeaseKeeper::Trouble::none;
    if (troubled && after.trouble != before.trouble)
        ereport(WARNING, errmsg("could not lease a worker id: %s", after.last_error));
    if (!troubled && after.lease &&
        (!before.lease || before.lease->worker != after.lease->worker ||
         before.trouble != after.trouble))
        ereport(LOG, errmsg("leased worker id %lld", static_cast<long long>(after.lease->worker)));
}

Millis keep_lease()
{
    const LeaseReport before = lease_state->report();
    const LeaseTerms terms{Millis{lease_settings.window_ms}, own_snowflake_settings.max_drift()};
    LeaseReport after = before;
    Millis pause{};

    LatchDeadline deadline(step_time, &ShutdownRequestPending);
    without_postgres([&] {
        LeaseKeeper &keeper = tenancy->keeper;
        pause = keeper.step(terms, lease_state->take_wanted(), deadline);
        after.lease = keeper.lease();
        after.trouble = keeper.trouble();
        if (after.trouble != LeaseKeeper::Trouble::none)
            strlcpy(after.last_error, keep_text(keeper.error()), sizeof after.last_error);
    });
    deadline.rethrow();

    if (ShutdownRequestPending == 0) {
        if (before.lease && (!after.lease || after.lease->worker != before.lease->worker))
            withdraw_lease();
        lease_state->publish(after);
        log_changes(before, after);
    }
    return std::min(pause, longest_sleep);
}

} // namespace

void register_lease_worker()
{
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
        // This brings a reload to backends that are busy, even if no other looks at the settings.
        if (has_shared_memory())
            snowflake_settings();

        const bool wanted = worker_source(own_snowflake_settings) == WorkerSource::lease;
        if (tenancy != nullptr && !(wanted && tenancy->matches_settings()))
            end_tenancy();
        if (tenancy == nullptr && wanted) {
            lease_state->set_worker_latch(MyLatch);
            begin_tenancy();
        }
        sleep_on_latch(wanted ? keep_lease() : std::chrono::hours{1}, WaitFor::work);
    }
    if (tenancy != nullptr)
        end_tenancy();

    // Any other status would tell the postmaster never to start this worker again.
    proc_exit(1);
}
