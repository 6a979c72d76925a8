// The whole server's ceiling and floors: where IDs go on after a start or a takeover, and how they
// go back after a jump of the clock. src/snowflake/README.md has the argument.
//
// None of this may be used during recovery, or with a lightweight lock held.
#pragma once

#include "pg/shared_memory.h"
#include "snowflake/counters.h"
#include "snowflake/state_file.h"

namespace snowflake
{

struct ServerBounds {
    uint32 rewinds;          // the rest holds only while ServerCeiling::rewinds() gives this
    UnixTime limit;          // the ceiling, or the edge of a used span before it
    UnixTime floor;          // the ceiling at the start or a rewind, or the end of a used span
    UnixTime failover_floor; // a server that it replaced may have issued ticks up to here
    Millis allowed_lead;     // a ceiling may be this far ahead with no fault of the clock's
    Uptime since;            // when the floor was learnt
    Uptime failover_since;   // when IDs may go on from the failover floor
    bool has_takeover;       // in this run

    static ServerBounds unbounded()
    {
        return {0, distant_future, distant_past, distant_past, {}, {}, {}, false};
    }
};

// A ceiling that this run of the server has not written.
struct FoundCeiling {
    UnixTime ceiling;
    std::optional<UnixTime> written_at; // by the writer's clock; none if setval() wrote it
    XLogRecPtr lsn;
};

// So many takeovers in a row are each allowed max_clock_skew, though they left no ceiling behind.
constexpr int most_takeovers = 3;

// No server's ticks are further ahead of its clock than this, unless its ceilings show it.
Millis greatest_lead();

class ServerCeiling
{
public:
    explicit ServerCeiling(int tranche) { LWLockInitialize(&lock_, tranche); }

    // Only for a draw, because the old server must have stopped before the first call.
    ServerBounds bounds()
    {
        if (unlikely(!has_begun_))
            begin();
        return {rewinds(),     limit_,     floor_,          failover_floor_,
                allowed_lead_, loaded_at_, failover_since_, has_takeover_};
    }

    // Changes with each rewind, and waits for one that is under way.
    uint32 rewinds()
    {
        const uint32 count = rewinds_;
        return likely(count % 2 == 0) ? count : await_rewind();
    }

    // Makes sure that the file allows for the draw's tick, and raises the ceiling if it is low. If
    // the tick is in a used span, it raises the floor instead. Does nothing if `rewinds` is out of
    // date. Returns whether it may have waited.
    bool cover(const Draw &draw, const WorkerGrant &grant, uint32 rewinds);

    // The same for a tick that others may have got to. Returns it, or a time just after the used
    // span that holds it.
    UnixTime advance(UnixTime tick_start);

    // Allows for what the writer of this database's ceiling may have issued.
    void allow_for(const FoundCeiling &found);

    enum class Rewind { if_clock_is_back, on_request };

    // Goes back into a skipped span, if there is one. The databases' ceilings follow when they are
    // next read.
    bool rewind(Rewind kind);

    // A draw that overlapped a rewind may have put its counter ahead again. This takes the counter
    // back, and returns true, if the caller's draw was such a one or has followed one.
    bool repeat_rewind(CounterSlot &slot, uint32 rewinds);

    // If this database's floor is more than ceiling_lead above the server's ceiling, notes the
    // database, so that messages can blame its ceiling and not the clock.
    void compare_with_database(UnixTime database_floor);

    // The database that was last noted in that way, until the clock has caught up with its ceiling.
    Oid raised_in() const { return raised_in_; }

    // Unlike bounds(), this does not settle the failover floor, and so is not only for a draw.
    struct Report {
        uint32 rewinds;
        UnixTime floor;
        UnixTime failover_floor; // as it would be for a draw now
        UnixTime ceiling;
        Oid raised_in;
        UsedSpans used;
    };
    Report report();

private:
    void lock(LWLockMode mode);
    void load();
    void begin();
    uint32 await_rewind();
    UnixTime planned_failover_floor(UnixTime now, Millis lead) const;
    bool is_low(UnixTime now, UnixTime tick_start) const;
    bool is_skipped(UnixTime tick_start);
    bool is_unlogged(UnixTime now, UnixTime tick_start) const;
    UnixTime pass_used_spans(UnixTime now, UnixTime tick_start);
    void use(ServerState &state, UnixTime now, UnixTime tick_start);
    void log_ceiling(UnixTime now, UnixTime tick_start);
    void save(ServerState state);
    void publish();

    // The lock guards the members that are not atomic, and is held while the file is written. A
    // draw whose tick is covered, logged if need be, and later than every skipped span, never waits
    // for it.
    LWLock lock_{};
    ServerState state_;
    UsedSpans used_;
    bool has_file_ = false;   // that this run has written
    bool is_damaged_ = false; // the file that this run found
    bool is_new_ = false;     // it found none
    Millis clock_offset_{};   // of the wall clock from the monotonic one, at the last raise

    // These are set once, before is_loaded_.
    Uptime loaded_at_{};
    bool has_takeover_ = false; // that the file did not allow for

    Uptime failover_since_{}; // set once, before has_begun_

    // All are sequentially consistent, and change under the lock. limit_ rises only after the file
    // holds the new ceiling and floor_ has passed the used spans below it, and is read before
    // floor_. They fall only while rewinds_ is odd.
    std::atomic<bool> is_loaded_{false};
    std::atomic<bool> has_begun_{false};
    std::atomic<uint32> rewinds_{0};
    std::atomic<UnixTime> limit_{};
    std::atomic<UnixTime> floor_{};
    std::atomic<UnixTime> logged_{};              // the ceiling on the rewind page
    std::atomic<Publication::Edition> edition_{}; // under which the worker id was last compared

    // Copies of state_, for readers without the lock.
    std::atomic<UnixTime> ceiling_{};
    std::atomic<UnixTime> failover_floor_{};
    std::atomic<Millis> allowed_lead_{};
    std::atomic<UnixTime> last_skipped_{};

    // These only choose the words of a report.
    std::atomic<Oid> raised_in_{InvalidOid};
    std::atomic<UnixTime> raised_to_{distant_past};
};

extern Shared<ServerCeiling> server_ceiling;

} // namespace snowflake
