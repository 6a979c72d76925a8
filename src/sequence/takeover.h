// Noticing that this server goes on from a history which another server may have taken further:
// after a promotion, a point-in-time recovery, a start from a base backup or a copy, or pg_upgrade.
// README.md has the argument, and each generator's README what it does about one.
//
// None of these functions may be called during recovery. The first call after a start, and
// set_handled(), need a caller that holds no lightweight lock.
#pragma once

#include "core/clock.h"
#include "pg/compat.h"

namespace snowflake
{

// The facts are fixed when a takeover is first noticed, and outlast restarts.
struct Takeover {
    int64 id = 0; // random; 0 if this data directory has never taken over

    UnixTime at = distant_past;          // by this server's clock
    UnixTime last_commit = distant_past; // that recovery replayed, by the old server's clock
    Millis missed{0};                    // how long that server may have run on after our history

    XLogRecPtr lsn = InvalidXLogRecPtr; // every record of the old server's ends at or before this
    FullTransactionId xid{};            // and all of its transactions came before this one
};

// The first call after a start looks for a new takeover, and writes a file.
const Takeover &last_takeover();

// What has happened since a page was last written.
struct Backlog {
    int takeovers;
    int promotions; // those that every standby on our timeline can count too
    Millis missed;  // by all of those takeovers
};

// For a page that owes the last takeover something, and so counts that one even if `lsn` is later.
Backlog backlog_since(XLogRecPtr lsn);

// Whether the relation's creation has come after the last takeover. If in doubt, it has not.
bool is_created_since_takeover(Oid relid);

// A durable list for things that are done once for each takeover. The next takeover empties it.
// `object` is any OID, and `database` may be InvalidOid.
bool is_handled(Oid database, Oid object);
void set_handled(Oid database, Oid object);

// How far the clock of a server that this one replaces may have been ahead.
Millis max_clock_skew();

// Call it while the library loads.
void watch_for_takeovers();

} // namespace snowflake
