// The file pg_snowflake.state, which holds the server's ceiling. No WAL record carries it, so a
// standby has the copy that its base backup made.
#pragma once

#include "core/spans.h"
#include "pg/compat.h"

namespace snowflake
{

constexpr const char *state_file_name = "pg_snowflake.state";

struct ServerState {
    UnixTime ceiling = distant_past;
    UnixTime failover_floor = distant_past;
    Millis allowed_lead{0};     // see ServerBounds; 0 once IDs are back to normal
    Oid raised_in = InvalidOid; // a database whose own ceiling has taken the server ahead
    int64 takeover = 0;         // the last one that failover_floor allows for

    SkippedSpans skipped;             // their jumps are not stored
    UnixTime own_from = distant_past; // others may have used earlier ticks, so none is "skipped"
    uint32 worker = 0;                // a checksum of the settings that gave the worker id

    void disown_until(UnixTime time)
    {
        own_from = std::max(own_from, time);
        skipped.remove({distant_past, time});
    }
};

// Returns a new cluster's state if there is no file, and nothing if the file is damaged.
std::optional<ServerState> read_state_file();

// Returns once the state is on disk. The caller keeps other writers out. Only a file that this
// function has written before may be overwritten `in_place`.
void write_state_file(const ServerState &state, bool in_place);

} // namespace snowflake
