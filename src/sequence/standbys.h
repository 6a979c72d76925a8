// How far the physical standbys have flushed this server's WAL. This is apart from synchronous
// replication, so commits need not wait.
//
// A standby *counts* while it streams from this server and has caught up. One that keeps callers
// waiting for a minute is given up, until it has caught up again.
#pragma once

#include "pg/settings.h"
#include "pg/shared_memory.h"
#include "sequence/slot_table.h"

namespace snowflake
{

// Poll::flushed when no standby counts, so that nobody waits.
constexpr XLogRecPtr all_wal = PG_UINT64_MAX;

// In shared memory this object is followed by a Sender for each WAL sender, and by one SlotKey for
// each backend, which names the sequence that the backend is waiting for.
class Standbys
{
public:
    static size_t size();

    explicit Standbys(int tranche);

    static void define_setting();

    // pg_snowflake.min_standbys
    int minimum() { return minimum_.current(own_minimum_); }

    // Uses only what an earlier poll() by any backend has seen, and so may return false for a
    // record that so many standbys do have.
    bool minimum_has(XLogRecPtr lsn)
    {
        const int needed = minimum();
        return likely(needed == 0) || lsn <= flushed_by_[needed - 1];
    }

    struct Poll {
        int connected;      // whether they count or not
        XLogRecPtr flushed; // by all that count
    };

    // Looks at the standbys. A caller that is about to wait for them names the record.
    Poll poll(XLogRecPtr awaited = InvalidXLogRecPtr);

    // Whether the last poll() found the standby of this WAL sender given up.
    bool has_given_up(pid_t sender);

    // Waits until min_standbys have the first record, and all standbys that count the second.
    // Either may be invalid. The caller has flushed both, and holds no lightweight lock.
    void await(XLogRecPtr by_minimum, XLogRecPtr by_all, Oid sequence);

    // The sequence that backend number `index`, below MaxBackends, waits for; or 0.
    SlotKey awaited_by(int index) { return waits()[index]; }

private:
    static constexpr int largest_minimum = 16;

    struct Sender;

    Sender *senders() { return reinterpret_cast<Sender *>(this + 1); }
    std::atomic<SlotKey> *waits(); // only for monitoring, so their order does not matter

    static inline int own_minimum_ = 0;
    Published<int> minimum_;

    LWLock lock_{}; // guards the senders

    // At index n, the WAL position that n + 1 standbys have flushed. A position stays valid when
    // they disconnect, since their disks keep the WAL. The positions only rise, and publish no
    // other memory.
    std::array<std::atomic<XLogRecPtr>, largest_minimum> flushed_by_{};
};

extern Shared<Standbys> standbys;

// Flushes the record, and waits until every standby that counts has flushed it.
void await_counted_standbys(XLogRecPtr lsn);

} // namespace snowflake
