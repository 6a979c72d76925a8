#include "segment/remote/prefetch.h"

#include "pg/clock.h"
#include "pg/wait.h"
#include "segment/remote/connections.h"
#include "stores/access.h"

namespace snowflake
{
namespace
{

constexpr Millis watch_time{60000};
constexpr Millis overdue_after{5000};
constexpr Millis backend_probe_time{200};

StoreFault probe(const StoreAddress &address, const char *key, LatchDeadline &deadline)
{
    deadline.set_has_other_store(true);
    const StoreAnswer answer =
        call_store(address, [&](Store &store) { return probe_range_store(store, key, deadline); });
    if (answer.status == RangeStatus::ok)
        ereport(LOG, errmsg("the store of server \"%s\" works again", NameStr(address.server)),
                errhidestmt(true));
    return answer.failure.fault;
}

// The stores that the prefetch worker keeps trying.
struct Probe {
    StoreAddress address;
    char key[max_key_length + 1];
    Uptime until;
};
std::array<Probe, 16> probes{};
size_t probe_count;

// Adds those of the attachment's stores that are down, as far as there is room. Each is tried for a
// minute from now, so that a URL or a login that has been replaced is soon left alone.
void watch_stores(const Attachment &attachment)
{
    for (int index = 0; index < attachment.store_count; ++index) {
        const StoreAddress &address = attachment.stores[index];
        const StoreId id = address.id();
        auto *const end = probes.begin() + probe_count;
        auto *const probe = std::find_if(
            probes.begin(), end, [id](const Probe &other) { return other.address.id() == id; });
        if (probe == probes.end() || !health_table->health(id).is_down())
            continue;
        probe_count += probe == end ? 1 : 0;
        probe->address = address;
        strlcpy(probe->key, attachment.key, sizeof probe->key);
        probe->until = uptime() + watch_time;
    }
}

// Tries one store if that is due. Returns how long the next call can wait.
Millis run_next_probe()
{
    Millis pause = std::chrono::hours{1};
    for (size_t index = probe_count; index-- > 0;) {
        const StoreHealth health = health_table->health(probes[index].address.id());
        if (health.is_down() && uptime() < health.probe_at()) {
            pause = std::min(pause, std::chrono::ceil<Millis>(health.probe_at() - uptime()));
            continue;
        }

        // The search runs from the back, so the store moves to the front, and the others get their
        // turn before it is probed again.
        std::rotate(probes.begin(), probes.begin() + index, probes.begin() + index + 1);
        Probe &due = probes[0];
        LatchDeadline deadline(store_settings.background_timeout(), &ShutdownRequestPending);
        if (!health.is_down() || uptime() > due.until ||
            probe(due.address, due.key, deadline) == StoreFault::none)
            due = probes[--probe_count];
        deadline.rethrow();
        return Millis{0};
    }
    return std::max(pause, Millis{0});
}

struct PrefetchQueue {
    explicit PrefetchQueue(int tranche) { LWLockInitialize(&lock, tranche); }

    LWLock lock{}; // guards all that follows
    Latch *worker = nullptr;
    Uptime next_launch{};
    uint64 submitted = 0;
    uint64 taken = 0;
    std::array<FetchOrder, 8> orders{};
};

Shared<PrefetchQueue> queue{"prefetch queue"};

constexpr Millis launch_interval{5000};
constexpr Millis idle_limit{60000};

void launch_worker()
{
    BackgroundWorker worker =
        describe_worker("pg_snowflake prefetch", "pg_snowflake_prefetch_main", BGW_NEVER_RESTART);
    if (!RegisterDynamicBackgroundWorker(&worker, nullptr))
        ereport(LOG, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
                errmsg("no background worker slot is free for prefetching ranges"),
                errdetail("Callers fetch ranges themselves, and wait for the stores."),
                errhint("Raise max_worker_processes, and restart the server."), errhidestmt(true));
}

// Marks the slot's prefetch as running. Returns false if the order is no longer wanted, as when a
// backend has fetched for itself in the meantime.
bool begin_prefetch(const FetchOrder &order)
{
    CacheSlot *slot = order.lock_slot();
    if (slot == nullptr)
        return false;
    const bool is_wanted = slot->remote.prefetch == RemoteState::Prefetch::ordered ||
                           (order.is_handed_over && slot->ranges.values_left() == 0);
    if (is_wanted)
        slot->remote.prefetch = RemoteState::Prefetch::running;
    slot->header.unlock();
    return is_wanted;
}

bool take_order(FetchOrder &order)
{
    LWLockAcquire(&queue->lock, LW_EXCLUSIVE);
    Assert(queue->submitted - queue->taken <= queue->orders.size());
    const bool has_order = queue->taken < queue->submitted;
    if (has_order)
        order = queue->orders[queue->taken++ % queue->orders.size()];
    LWLockRelease(&queue->lock);
    return has_order;
}

void resign(int /*code*/, Datum /*argument*/)
{
    LWLockReleaseAll();
    LWLockAcquire(&queue->lock, LW_EXCLUSIVE);
    if (queue->worker == MyLatch) {
        queue->worker = nullptr;
        queue->next_launch = {};
    }
    LWLockRelease(&queue->lock);
}

} // namespace

bool has_store_that_is_down(const Attachment &attachment)
{
    return std::any_of(
        attachment.stores.begin(), attachment.stores.begin() + attachment.store_count,
        [](const StoreAddress &address) { return health_table->health(address.id()).is_down(); });
}

void probe_overdue_stores(const Attachment &attachment)
{
    // The probe must not be what makes the statement time out.
    if (get_timeout_active(STATEMENT_TIMEOUT) &&
        !TimestampDifferenceExceeds(GetCurrentTimestamp(),
                                    get_timeout_finish_time(STATEMENT_TIMEOUT),
                                    static_cast<int>(4 * backend_probe_time.count())))
        return;

    for (int index = 0; index < attachment.store_count; ++index) {
        const StoreAddress &address = attachment.stores[index];
        const StoreHealth health = health_table->health(address.id());
        if (!health.is_down() || uptime() < health.probe_at() + overdue_after)
            continue;
        if (const auto permit = ConnectionPermit::if_free(address)) {
            LatchDeadline deadline(backend_probe_time);
            probe(address, attachment.key, deadline);
            permit->give_back();
            deadline.rethrow();
            return;
        }
    }
}

void submit_prefetch(const FetchOrder &order)
{
    LWLockAcquire(&queue->lock, LW_EXCLUSIVE);
    const uint64 number = queue->submitted++;
    queue->orders[number % queue->orders.size()] = order;
    if (queue->submitted - queue->taken > queue->orders.size())
        ++queue->taken;
    Latch *worker = queue->worker;
    const bool launch = worker == nullptr && uptime() >= queue->next_launch;
    if (launch)
        queue->next_launch = uptime() + launch_interval;
    LWLockRelease(&queue->lock);

    if (worker != nullptr)
        SetLatch(worker);
    if (launch)
        launch_worker();
}

// Returns once the worker has long been idle, or at once if another worker is serving the queue.
extern "C" PGDLLEXPORT void pg_snowflake_prefetch_main(Datum /*argument*/)
{
    start_worker();
    LWLockAcquire(&queue->lock, LW_EXCLUSIVE);
    before_shmem_exit(resign, 0);
    const bool is_first = queue->worker == nullptr;
    if (is_first)
        queue->worker = MyLatch;
    LWLockRelease(&queue->lock);

    FetchOrder order;
    for (Uptime busy_at = uptime(); is_first && begin_turn();) {
        if (take_order(order)) {
            LatchDeadline deadline(store_settings.background_timeout(), &ShutdownRequestPending);
            if (begin_prefetch(order))
                fetch_into_slot(order, InvalidOid, deadline);
            deadline.rethrow();
            watch_stores(order.attachment);
            busy_at = uptime();
        } else if (elapsed_since(busy_at) < idle_limit) {
            sleep_on_latch(std::min(run_next_probe(), idle_limit), WaitFor::work);
        } else {
            break;
        }
    }
    close_connections();
}

} // namespace snowflake
