// The whole server's ceiling, and the lead that it takes after a failover.
//
// No ID of any database has a tick that starts after this ceiling, and after a restart only such
// ticks are issued. src/snowflake/README.md has the argument for both that and the failover.
//
// The ceiling is kept in a file in the data directory. No WAL record carries it, so a standby has
// the copy that its base backup made.
#pragma once

#include "core/clock.h"
#include "pg/shared_memory.h"

namespace snowflake
{

// Identifies a data directory's history. It changes when the directory takes over from another
// server, or is restored to an earlier state of its own.
struct Lineage {
    TimeLineID timeline = 1;
    uint32 backup = 0; // the checksum of the last backup_label that it started from; 0 for none
};

struct ServerBounds {
    UnixTime floor;          // the ceiling that the server started with
    UnixTime failover_floor; // a server that it replaced may have issued ticks up to here
    Millis failover_lead;    // a ceiling may be this far ahead with no fault of the clock's
    Uptime since;            // when the floors were learnt
    UnixTime ceiling;

    static ServerBounds unbounded() { return {distant_past, distant_past, {}, {}, distant_future}; }
};

class ServerCeiling
{
public:
    explicit ServerCeiling(int tranche) { LWLockInitialize(&lock_, tranche); }

    // The first call after a start reads the file, and is the moment from which a failover's lead
    // counts. The caller is not in recovery.
    ServerBounds bounds()
    {
        if (unlikely(!is_loaded_))
            load();
        return {floor_, failover_floor_, failover_lead_, loaded_at_, ceiling_};
    }

    // Makes sure that the ceiling on disk covers `tick_start`, and raises the ceiling if it is low.
    // Returns whether it took the lock, and so may have waited.
    bool cover(UnixTime now, UnixTime tick_start);

    // Lowers the ceiling and the floors to `limit`, on disk too.
    void rewind(UnixTime limit);

    // If this database's floor is more than ceiling_lead above the server's ceiling, notes the
    // database, so that messages can blame its ceiling and not the clock.
    void compare_with_database(UnixTime database_floor);

    // The database that was last noted in that way, until the clock has caught up with its ceiling.
    Oid raised_in() const { return raised_in_; }

    // Monitoring uses report() and not bounds(), because the first call of bounds() fixes the
    // failover floor, which a status query must not do.
    struct Report {
        UnixTime floor;
        bool has_failover_lead;
        Oid raised_in;
    };
    Report report(UnixTime now);

private:
    void load();
    bool is_low(UnixTime now, UnixTime tick_start) const;
    void save(UnixTime ceiling);

    // The lock is held while the file is read or written. A draw whose tick is already covered
    // never waits for it.
    LWLock lock_{};
    bool has_synced_directory_ = false;

    // These two are set once, before is_loaded_.
    Lineage lineage_;
    Uptime loaded_at_{};

    // All are sequentially consistent. ceiling_ rises only after the file holds the new value, and
    // falls before the file does, so it is never above the file's. A reader that misses the fall of
    // a floor merely starts at a later tick.
    std::atomic<bool> is_loaded_{false};
    std::atomic<UnixTime> ceiling_{};
    std::atomic<UnixTime> floor_{};
    std::atomic<UnixTime> failover_floor_{};
    std::atomic<Millis> failover_lead_{};

    // These only choose the words of a report.
    std::atomic<Oid> raised_in_{InvalidOid};
    std::atomic<UnixTime> raised_to_{distant_past};
};

extern Shared<ServerCeiling> server_ceiling;

} // namespace snowflake
