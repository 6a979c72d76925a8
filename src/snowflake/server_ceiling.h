// The whole server's durable ceiling, and the lead that it takes after a failover.
//
// No ID of any database has a tick that starts after this ceiling, and after a restart only such
// ticks are issued. docs/architecture.md has the argument for both that and the failover.
#pragma once

#include "server/shared_memory.h"
#include "snowflake/server_record.h"

extern "C" {
#include "storage/lwlock.h"
}

namespace snowflake
{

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

    // Makes sure that `tick_start` is covered on disk, and raises the ceiling if it is low.
    // Returns whether that took any time.
    bool cover(UnixTime now, UnixTime tick_start);

    // Lowers the ceiling and the floors to `limit`, on disk too.
    void rewind(UnixTime limit);

    // Takes note if this database's ceiling is one that the server has not reserved itself.
    void compare_with_database(UnixTime database_floor);

    // The database of the last such ceiling, until the clock has caught up with it.
    Oid raised_in() const { return raised_in_; }

    // For monitoring, which must not be the first call to bounds().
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

    // The lock is held to load, and while the file is written. Nobody who is below the ceiling
    // waits for it.
    LWLock lock_{};
    bool has_synced_directory_ = false;

    // These two are set once, before is_loaded_.
    Lineage lineage_;
    Uptime loaded_at_{};

    // All are sequentially consistent. The ceiling rises only once the file holds the new value,
    // and falls before it does. A reader that misses a fall of the others merely starts later.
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
