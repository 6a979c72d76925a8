// What a server remembers of its Snowflake IDs outside any database: a file in the data directory.
//
// No WAL record carries it. A standby has the copy that its base backup made.
#pragma once

#include "core/clock.h"
#include "pg/compat.h"

namespace snowflake
{

// Identifies a data directory's history. It changes when the directory takes over from another
// server, or is restored to an earlier state of its own.
struct Lineage {
    TimeLineID timeline = 1;
    uint32 backup = 0; // the checksum of the last backup_label that it started from; 0 for none
};

struct ServerRecord {
    Lineage lineage; // under which it was written
    UnixTime ceiling = distant_past;
    UnixTime failover_floor = distant_past;
    Millis failover_lead{0};    // how far ahead that floor was put; 0 once IDs are back to normal
    Oid raised_in = InvalidOid; // a database whose own ceiling has taken the server ahead
};

constexpr const char *server_record_file = "pg_snowflake.state";

// The caller is not in recovery.
Lineage current_lineage();

// Returns a new cluster's record if there is no file, and nothing if the file is damaged.
std::optional<ServerRecord> read_server_record();

// Returns once the record is on disk. The caller keeps other writers out.
void write_server_record(const ServerRecord &record);

} // namespace snowflake
