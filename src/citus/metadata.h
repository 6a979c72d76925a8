// What Citus's catalogs say of this database. Citus keeps them in pg_catalog, where no ordinary
// role can make a table. Its library exports no function that we could call.
#pragma once

#include "pg/compat.h"

namespace snowflake::citus
{

struct Membership {
    // None if the database lacks Citus, or if this server has not been added to a cluster.
    std::optional<int> group;
    List *other_groups; // that have an active primary
    bool lists_coordinator;
    uint64 version; // moves whenever the nodes may have changed

    bool is_worker() const { return group > 0; }
};

// The result is good until the next call.
const Membership &membership();

// Call it while the library loads.
void watch_membership();

// Whether the table is distributed, or a reference table, or a local one that Citus manages.
bool is_citus_table(Oid table);

// On how many nodes a shard lies, or 0 if the table is no shard.
int count_placements(Oid table);

// Whether this is a worker, and another node has opened the connection for a part of its statement.
bool is_replaying();

struct Answer {
    int group;
    const char *address;
    bool is_given;
    const char *text; // the value, or else why there is none
};

// Runs a query of one value on the primaries of `groups`, at once and outside this transaction, and
// returns the Answers. It runs as Citus's owner and under any search path, so it must qualify every
// name. A `timeout_ms` of 0 leaves it to Citus how long to wait for a connection.
List *ask_nodes(const List *groups, const char *query, int timeout_ms = 0);

} // namespace snowflake::citus
