// What the lease worker and the backends tell each other.
#pragma once

#include "core/atomics.h"
#include "core/lease.h"
#include "pg/compat.h"
#include "pg/shared_memory.h"

extern "C" {
#include "storage/latch.h"
#include "storage/lwlock.h"
}

namespace snowflake
{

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
    std::optional<Lease> lease()
    {
        LWLockAcquire(&lock_, LW_SHARED);
        const std::optional<Lease> lease = report_.lease;
        LWLockRelease(&lock_);
        return lease;
    }

    LeaseReport report()
    {
        LWLockAcquire(&lock_, LW_SHARED);
        const LeaseReport report = report_;
        LWLockRelease(&lock_);
        return report;
    }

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

extern Shared<LeaseState> lease_state;

} // namespace snowflake
