// Runs the plan of a widening under the locks, on empty files. If the rows are ready, that is the
// swap. Otherwise it is rolled back, and was a rehearsal that has shown what to get ready.
#pragma once

#include "tools/online/copy.h"

namespace snowflake
{

// What has no ready copy is rewritten under the locks, if it is smaller than this all together.
constexpr int64 most_bytes_under_lock = int64{10} * 1024 * 1024;

// The result of online_plan().
struct Plan {
    List *locked;
    List *emptied;          // sorted by OID
    const char *statements; // a text[] as text
};

// A relation that the plan empties.
struct Target {
    Oid relid;
    const Shape *shape;   // null if the plan only reads the relation
    const char *obstacle; // why it can have no copy, or null
    CopyState state;      // as last seen
    int restarts;         // how often this call has dropped its copy
    bool is_stale;        // DDL has come between since the rehearsal
    bool is_settled;      // every snapshot sees the same rows in the copy as in the source

    bool has_copy() const { return shape != nullptr && obstacle == nullptr; }
};

struct Attempt {
    bool is_swapped;
    List *targets; // in the order of Plan::emptied
};

// `rehearsed` has the targets of the last rehearsal.
Attempt attempt_swap(const Plan &plan, const List *rehearsed);

int64 total_size_of(Oid relid);

} // namespace snowflake
