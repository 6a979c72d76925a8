// pg_snowflake.min_standbys: how many standbys must have flushed a local reservation before its
// values are used. This is apart from synchronous replication, so commits need not wait.
#pragma once

#include "pg/settings.h"
#include "pg/shared_memory.h"
#include "segment/cache.h"
#include "sequence/slot_table.h"

namespace snowflake
{

// In shared memory this object is followed by an array with one SlotKey for each backend, which
// names the sequence that the backend is waiting for.
class Standbys
{
public:
    explicit Standbys(int tranche);

    int minimum() { return minimum_.current(segment_settings.min_standbys); }

    // Uses only what an earlier poll() by any backend has seen, and so may return false for a
    // record that the standbys do have.
    bool are_known_to_have(XLogRecPtr lsn)
    {
        const int needed = minimum();
        return likely(needed == 0) || lsn <= flushed_by_[needed - 1];
    }

    // Waits until enough standbys have the record. The caller has flushed it, and holds no
    // lightweight lock.
    void await(XLogRecPtr lsn, Oid sequence);

    // Looks at the standbys that are connected now, and returns how many there are.
    int poll();

    // The sequence that backend number `index`, below MaxBackends, waits for; or 0.
    SlotKey awaited_by(int index) { return waits()[index]; }

private:
    std::atomic<SlotKey> *waits() { return reinterpret_cast<std::atomic<SlotKey> *>(this + 1); }

    Published<int> minimum_;

    // At index n, the WAL position that n + 1 standbys have flushed. A position stays valid when
    // they disconnect, since their disks keep the WAL. The positions only rise, and publish no
    // other memory.
    std::array<std::atomic<XLogRecPtr>, most_standbys> flushed_by_{};
};

extern Shared<Standbys> standbys;

} // namespace snowflake
