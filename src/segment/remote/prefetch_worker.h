// One background worker for the whole server, which fetches ranges ahead of need and probes the
// stores that are down.
//
// The worker only saves time. If it is slow, the queue overflows or no worker slot is free, the
// backend that finds the cache empty fetches for itself.
#pragma once

#include "pg/shared_memory.h"
#include "segment/remote/fetch_order.h"

extern "C" {
#include "storage/latch.h"
}

namespace snowflake
{

class PrefetchQueue
{
public:
    explicit PrefetchQueue(int tranche) { LWLockInitialize(&lock_, tranche); }

    // Starts the worker if there is none. When the queue is full, its oldest order is dropped.
    void submit(const FetchOrder &order);

    // The worker's main loop. It returns once the worker has long been idle, or at once if another
    // worker is serving the queue.
    void serve();

private:
    bool take(FetchOrder &order);
    static void resign(int code, Datum queue);

    LWLock lock_{}; // guards all that follows
    Latch *worker_ = nullptr;
    Uptime next_launch_{};
    uint64 submitted_ = 0;
    uint64 taken_ = 0;
    std::array<FetchOrder, 8> orders_{};
};

extern Shared<PrefetchQueue> prefetch_queue;

} // namespace snowflake
