#include "segment/remote/prefetch_worker.h"

#include "pg/background_worker.h"
#include "pg/system_clock.h"
#include "pg/wait.h"
#include "segment/remote/probes.h"
#include "stores/settings.h"

extern "C" {
#include "storage/ipc.h"

PGDLLEXPORT void pg_snowflake_prefetch_main(Datum argument);
}

namespace snowflake
{

Shared<PrefetchQueue> prefetch_queue;

namespace
{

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
    SegmentSlot *slot = order.lock_slot();
    if (slot == nullptr)
        return false;
    const bool is_wanted =
        slot->remote.prefetch == RemoteState::Prefetch::ordered ||
        (order.has_mark(FetchOrder::handed_over) && slot->ranges.values_left() == 0);
    if (is_wanted)
        slot->remote.prefetch = RemoteState::Prefetch::running;
    slot->header.unlock();
    return is_wanted;
}

} // namespace

void PrefetchQueue::submit(const FetchOrder &order)
{
    LWLockAcquire(&lock_, LW_EXCLUSIVE);
    orders_[submitted_++ % orders_.size()] = order;
    if (submitted_ - taken_ > orders_.size())
        ++taken_;
    Latch *worker = worker_;
    const bool launch = worker == nullptr && uptime() >= next_launch_;
    if (launch)
        next_launch_ = uptime() + launch_interval;
    LWLockRelease(&lock_);

    if (worker != nullptr)
        SetLatch(worker);
    if (launch)
        launch_worker();
}

bool PrefetchQueue::take(FetchOrder &order)
{
    LWLockAcquire(&lock_, LW_EXCLUSIVE);
    Assert(submitted_ - taken_ <= orders_.size());
    const bool has_order = taken_ < submitted_;
    if (has_order)
        order = orders_[taken_++ % orders_.size()];
    LWLockRelease(&lock_);
    return has_order;
}

void PrefetchQueue::resign(int /*code*/, Datum queue)
{
    auto *self = reinterpret_cast<PrefetchQueue *>(DatumGetPointer(queue));
    LWLockReleaseAll();
    LWLockAcquire(&self->lock_, LW_EXCLUSIVE);
    if (self->worker_ == MyLatch) {
        self->worker_ = nullptr;
        self->next_launch_ = {};
    }
    LWLockRelease(&self->lock_);
}

void PrefetchQueue::serve()
{
    before_shmem_exit(resign, PointerGetDatum(this));
    LWLockAcquire(&lock_, LW_EXCLUSIVE);
    const bool is_first = worker_ == nullptr;
    if (is_first)
        worker_ = MyLatch;
    LWLockRelease(&lock_);

    FetchOrder order;
    Probes probes;
    for (Uptime busy_at = uptime(); is_first && begin_turn();) {
        if (take(order)) {
            LatchDeadline deadline(store_settings.background_timeout(), &ShutdownRequestPending);
            if (begin_prefetch(order))
                fetch_into_slot(order, InvalidOid, deadline);
            deadline.rethrow();
            probes.watch(order.attachment);
            busy_at = uptime();
        } else if (elapsed_since(busy_at) < idle_limit) {
            sleep_on_latch(std::min(probes.run_next(), idle_limit), WaitFor::work);
        } else {
            break;
        }
    }
    close_connections();
}

} // namespace snowflake

void pg_snowflake_prefetch_main(Datum /*argument*/)
{
    snowflake::start_worker();
    snowflake::prefetch_queue->serve();
}
