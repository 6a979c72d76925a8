// The background worker that keeps this server's lease, and how backends wait for it.

#include <unistd.h>

#include "core/atomics.h"
#include "core/lease.h"
#include "pg/alter_system.h"
#include "pg/catalog.h"
#include "pg/clock.h"
#include "pg/wait.h"
#include "snowflake/lease/coordinator.h"
#include "snowflake/lease/lease.h"
#include "snowflake/source.h"
#include "stores/access.h"

namespace snowflake
{
namespace
{

// What the worker and the backends tell each other.
struct LeaseReport {
    std::optional<Lease> lease;
    LeaseKeeper::Trouble trouble = LeaseKeeper::Trouble::none;
    char last_error[512] = ""; // kept after the trouble has ended
};

class LeaseState
{
public:
    explicit LeaseState(int tranche) { LWLockInitialize(&lock_, tranche); }

    // One consistent snapshot of the worker id and its window.
    std::optional<Lease> lease() { return read_locked(lock_, report_.lease); }
    LeaseReport report() { return read_locked(lock_, report_); }

    void publish(const LeaseReport &report)
    {
        Assert(!report.lease || report.lease->begin <= report.lease->end);
        LWLockAcquire(&lock_, LW_EXCLUSIVE);
        report_ = report;
        LWLockRelease(&lock_);
        retrying_ = report.trouble != LeaseKeeper::Trouble::none;
    }

    // Asks for a window that reaches well past `tick_start`.
    void want(UnixTime tick_start)
    {
        if (wanted_.load() >= tick_start)
            return;
        raise_to(wanted_, tick_start);

        // A worker in trouble retries at its own pace, and every draw would wake it for nothing.
        if (Latch *latch = worker_latch_.load(); latch != nullptr && !retrying_.load())
            SetLatch(latch);
    }

    UnixTime take_wanted() { return wanted_.exchange(distant_past); }
    void set_worker_latch(Latch *latch) { worker_latch_ = latch; }

private:
    LWLock lock_{};
    LeaseReport report_; // guarded by lock_

    // These are hints and guard no other data, so no memory order matters: a backend whose request
    // is missed asks again. The latch of a worker that has exited is still valid memory, and
    // setting it at worst wakes some other process for nothing.
    std::atomic<UnixTime> wanted_{distant_past};
    std::atomic<bool> retrying_{false};
    std::atomic<Latch *> worker_latch_{nullptr};
};

Shared<LeaseState> lease_state{"lease"};

constexpr Millis release_time{1000};

// Renewals fall due by the wall clock, which can jump during a sleep.
constexpr Millis longest_sleep{1000};

// Nothing tells a worker that its server has been promoted.
constexpr Millis promotion_poll{100};

// How long a standby goes without asking its primary again.
constexpr Millis pause_after_answer{10000};
constexpr Millis pause_after_silence{1000};

// The static id that the primary last gave, as leases number it. It is kept out of the pool.
std::optional<int64> primary_id;

WorkerPool configured_pool()
{
    const int datacenter = own_snowflake_settings.datacenter_id;
    const WorkerPool pool = datacenter == unset
                                ? lease_settings.worker_pool
                                : lease_settings.worker_pool.in_datacenter(datacenter);
    return primary_id ? pool.without(*primary_id) : pool;
}

// Asks the primary if that is due. In a cascade the answer is another standby's, whose static id is
// most likely the primary's too. A silent primary must not delay a renewal for long.
void watch_primary()
{
    static Uptime due{};
    static TimestampTz settings_read_at;
    const bool has_lease = lease_state->lease().has_value();
    if (!RecoveryInProgress()) {
        // From now on the first draw asks, and an old primary that is gone has no claim to its id.
        if (!has_lease)
            primary_id.reset();
        return;
    }
    Source *primary = physical_source();
    if (primary == nullptr || (uptime() < due && settings_read_at == PgReloadTime))
        return;

    const Millis spare = has_lease ? Millis{lease_settings.window_ms / 8} : source_patience;
    const List *answers = ask_sources(lappend(NIL, primary), std::min(spare, source_patience));
    foreach_ptr(const SourceAnswer, answer, answers) {
        const SnowflakeSettings &ids = answer->ids;
        if (primary_id && answers->length > 1 && !answer->is_other_primary)
            continue;
        if (worker_source(ids) == WorkerSource::whole)
            primary_id = ids.worker_id;
        else if (worker_source(ids) == WorkerSource::halves)
            primary_id = ids.datacenter_id * WorkerPool::machines_per_datacenter + ids.machine_id;
        else if (!has_lease)
            primary_id.reset();
    }
    due = uptime() + (answers != NIL ? pause_after_answer : pause_after_silence);
    settings_read_at = PgReloadTime;
    SetLatch(MyLatch); // the inquiry may have swallowed a wake-up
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
// replaces it.
struct LeaseClient {
    explicit LeaseClient(uint64 seed) : keeper(store, system_clock, owner_name(), pool, reuse, seed)
    {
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
    Coordinator store{url, allow_unsafe};
    LeaseKeeper keeper;
};

// On the heap and never on the stack, so that an error skips no destructor.
LeaseClient *client;

void open_client()
{
    prepare_for_stores();
    health_table->forget(coordinator_id);
    uint64 seed = 0;
    if (!pg_strong_random(&seed, sizeof seed))
        ereport(ERROR, errcode(ERRCODE_INTERNAL_ERROR), errmsg("could not generate a lease token"));
    without_postgres([&] { client = new LeaseClient(seed); });
}

// A backend keeps using the lease that it has read until the published settings have a new edition.
// So a lease is withdrawn by reissuing them.
void withdraw_lease()
{
    lease_state->publish({});
    published_snowflake_settings->reissue();
}

void close_client()
{
    withdraw_lease();
    LatchDeadline deadline(release_time);
    without_postgres([&] {
        client->keeper.release(deadline);
        delete std::exchange(client, nullptr);
    });
    deadline.rethrow();
}

// What to do about the trouble that the worker reports.
const char *hint_for(const LeaseReport &report)
{
    if (report.trouble == LeaseKeeper::Trouble::searching)
        return "Try again. A pg_snowflake.worker_pool that begins with free ids is searched "
               "sooner.";
    if (report.trouble == LeaseKeeper::Trouble::pool_used_up)
        return psprintf("Add ids that the layouts have room for to pg_snowflake.worker_pool, and "
                        "reload the configuration. %s",
                        lease_settings.worker_reuse
                            ? "If the pool should have room, check this server's clock. After "
                              "several quick restarts, waiting is enough."
                            : "Or turn pg_snowflake.worker_reuse on.");

    const StoreReport store = health_table->report(coordinator_id);
    if (store.health.fault == StoreFault::unsafe)
        return psprintf("%s Or, to accept the risk of repeated IDs on this server, %s",
                        store.remedy, how_to_set("pg_snowflake.coordinator_allow_unsafe = on"));
    if (store.remedy[0] != '\0')
        return pstrdup(store.remedy);
    return "Check the store that pg_snowflake.coordinator names, and the password in "
           "pg_snowflake.coordinator_password_file. IDs resume by themselves once it answers. If "
           "it is only slow, raise pg_snowflake.store_timeout.";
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
    LeaseKeeper &keeper = client->keeper;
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
    if (after.trouble == LeaseKeeper::Trouble::pool_used_up && primary_id &&
        client->pool.size() == 0)
        failure.error = "the pool has no id besides the primary's";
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
        check_space(client->store, coordinator_id, "the store of pg_snowflake.coordinator",
                    std::min(space_check_interval, 6 * terms.window), spare_time);
        spare_time.rethrow();
        pause -= spare_time.spent();
    }
    return std::clamp(pause, Millis{0}, longest_sleep);
}

// The backends' side.

// How long a draw waits for a lease when the worker is in lasting trouble.
constexpr Millis lease_patience_in_trouble{1000};

// A lease is renewed at half its window, so it covers that much of an outage. After that, a store
// that has worked gets one draw_timeout to finish its restart or its election.
bool is_in_lasting_trouble(const LeaseReport &report)
{
    const Millis grace = Millis{lease_settings.window_ms / 2} + store_settings.draw_timeout();
    return report.trouble != LeaseKeeper::Trouble::none &&
           !health_table->health(coordinator_id).may_recover(uptime(), grace);
}

[[noreturn]] void report_no_lease(const LeaseReport &report)
{
    if (report.trouble == LeaseKeeper::Trouble::none)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("this server has no lease on a worker id"),
                errdetail("The lease worker has not answered."),
                errhint("Check the server log. If it finds max_worker_processes too low, raise "
                        "that and restart the server. If the store is only slow, try again, or "
                        "raise pg_snowflake.draw_timeout."));

    const bool used_up = report.trouble == LeaseKeeper::Trouble::pool_used_up;
    ereport(ERROR,
            errcode(used_up ? ERRCODE_CONFIGURATION_LIMIT_EXCEEDED
                            : ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("this server has no lease on a worker id"),
            errdetail("The last attempt failed: %s.", report.last_error),
            errhint("%s", hint_for(report)));
}

WorkerGrant await_lease(UnixTime tick_start)
{
    for (std::optional<Uptime> began;;) {
        if (const auto lease = lease_state->lease(); lease && tick_start < lease->end)
            return {lease->worker,
                    0,
                    true,
                    lease->begin - Millis{1},
                    lease->end - Millis{1},
                    lease->end - Millis{lease_settings.window_ms / 2}};

        began = began.value_or(uptime());
        const LeaseReport report = lease_state->report();
        const Millis waited = elapsed_since(*began);
        if (waited > store_settings.draw_timeout() ||
            (waited > lease_patience_in_trouble && is_in_lasting_trouble(report)))
            report_no_lease(report);
        lease_state->want(tick_start);
        sleep_on_latch(Millis{2}, WaitFor::lease);
    }
}

const char *state_name(const LeaseReport &report, UnixTime now)
{
    if (RecoveryInProgress() && !snowflake_settings().standby_ids)
        return "standby";
    if (!report.lease)
        return "acquiring";
    if (report.lease->end <= now)
        return "expired";
    return report.trouble == LeaseKeeper::Trouble::none ? "held" : "renewing";
}

LeaseStatus read_status()
{
    const LeaseReport report = lease_state->report();
    return {state_name(report, wall_time()),
            report.lease ? std::optional{report.lease->worker} : std::nullopt,
            report.lease ? std::optional{report.lease->end} : std::nullopt,
            report.last_error[0] != '\0' ? pstrdup(report.last_error) : nullptr};
}

} // namespace

// pg_upgrade starts each server several times, and generates no ID.
void register_lease_worker()
{
    if (IsBinaryUpgrade)
        return;
    BackgroundWorker worker = describe_worker("pg_snowflake lease", "pg_snowflake_lease_main", 1);
    RegisterBackgroundWorker(&worker);
    static constexpr LeaseHooks hooks{
        await_lease, [](UnixTime tick_start) { lease_state->want(tick_start); }, read_status};
    lease_hooks = &hooks;
}

extern "C" PGDLLEXPORT void pg_snowflake_lease_main(Datum /*argument*/)
{
    start_worker();
    while (begin_turn()) {
        // Reading the settings publishes a reload. A busy backend does not reload by itself, and
        // there may be no other process to tell it.
        if (has_shared_memory())
            snowflake_settings();

        const bool leases = worker_source(own_snowflake_settings) == WorkerSource::lease;
        const bool wanted = leases && (own_snowflake_settings.standby_ids || !RecoveryInProgress());
        if (wanted)
            watch_primary();
        if (client != nullptr && !(wanted && client->matches_settings()))
            close_client();
        if (client == nullptr && wanted) {
            lease_state->set_worker_latch(MyLatch);
            open_client();
        }
        const Millis idle = leases ? promotion_poll : std::chrono::hours{1};
        sleep_on_latch(wanted ? keep_lease() : idle, WaitFor::work);
    }
    if (client != nullptr)
        close_client();

    // Any other status would tell the postmaster never to start this worker again.
    proc_exit(1);
}

// The coordinator's columns of the view snowflake_status.
SQL_FUNCTION(coordinator_status)
{
    const bool shows = worker_source(snowflake_settings()) == WorkerSource::lease &&
                       may_call_own_function("snowflake_status_rows");
    Row row;
    (shows ? health_table->report(coordinator_id) : StoreReport{}).add_to(row, false);
    return row.to_datum(fcinfo);
}

} // namespace snowflake
