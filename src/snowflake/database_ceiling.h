// Each database's durable ceiling: no ID there has a tick that starts after it.
//
// The ceiling is in the value of the sequence snowflake_ceiling, and the page's mark has the clock
// of the server that wrote it. Shared memory adds what the page cannot say: which value this server
// found there, which is the floor, and which WAL record wrote each later value.
#pragma once

#include "core/clock.h"
#include "sequence/page.h"

namespace snowflake
{

// The ticks that one caller may use: those that start in (floor, durable].
struct Coverage {
    UnixTime floor;
    Uptime floor_since;
    UnixTime durable;
    UnixTime reserved; // the ceiling itself, which may not be durable yet

    // What tells a later statement that all this is still true.
    XLogRecPtr durable_lsn;
    uint32 rewinds;
    PageWatch page;

    static Coverage unbounded()
    {
        return {distant_past, {}, distant_future, distant_future, 0, 0, {}};
    }
};

// Reads the ceiling, and notices any change that someone else has made to the sequence. This does
// not raise a low ceiling, and does not wait for a flush.
Coverage read_database_ceiling(Oid sequence);

// The ceiling as the page has it. This writes nothing, keeps no lock, and works on a standby.
UnixTime stored_database_ceiling(Oid sequence);

// The ceiling that a value of the sequence stands for.
UnixTime ceiling_of_value(int64 value);

// Whether a caller who has found the sequence as it was can go on with what it has read before.
bool is_current(const Coverage &coverage);

// Raises the ceiling if it is low, and waits until `tick_start` is durably covered. The server's
// ceiling must cover it already. Raises nothing if `rewinds` is out of date.
Coverage raise_database_ceiling(Oid sequence, UnixTime now, UnixTime tick_start, uint32 rewinds);

// Makes this database's IDs of every layout go on after `floor`, durably.
void raise_database_floor(Oid sequence, UnixTime floor);

constexpr const char *ceiling_sequence_name = "snowflake_ceiling";
Oid ceiling_sequence();

} // namespace snowflake
