// Reading the highest key from the ends of indexes, without SQL. Nothing here checks a privilege.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

// Null if the relation is locked against reading, is gone, or has no rows that we can see here.
// Closing it with AccessShareLock releases the lock.
Relation open_if_free(Oid relid);

struct IndexEnd {
    bool is_read = false;     // there is an index on the column, and it is free
    std::optional<int64> key; // the highest up to `at_most`
};

// An index can end in any number of dead rows. This gives up after `most_entries`.
IndexEnd read_index_end(Relation table, AttrNumber column, Snapshot snapshot,
                        int64 at_most = INT64_MAX, int64 most_entries = INT64_MAX);

// The same for the latest committed rows of a table and of all below it. The time to plan a query
// for that grows with the square of their number. Unless `lock` is NoLock, it waits for each table
// and keeps the lock.
IndexEnd read_index_ends(Oid table, const char *column, int64 at_most, LOCKMODE lock);

} // namespace snowflake
