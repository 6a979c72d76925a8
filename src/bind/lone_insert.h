// Sparing a database without bindings the cost of replacements, in the one statement where it
// shows.
//
// A single-row INSERT pays the whole cost of setting up a replacement for its one row. So while
// nothing is bound, the plan keeps a native draw for the table's first column. The database's first
// binding may come after that plan was chosen. So the executor's hook takes the sequence's lock,
// looks again, and serves the draw at that point if it must.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

// Whether nothing is bound, and the connection has no bound value that lastval() could give.
bool is_free_of_bindings();

// The entry of the query's target list that can stay native, or null.
const TargetEntry *native_draw_of(const Query &query, int cursor_options);

// Returns the plan to execute, which is a served copy if a native draw is no longer right.
PlannedStmt *serve_late_if_needed(PlannedStmt *plan);

// Makes every connection find out, at the commit, that the database has bindings.
void announce_binding();

// Call it for each invalidation of the relation cache.
void forget_announced_bindings(Oid relid);

} // namespace snowflake
