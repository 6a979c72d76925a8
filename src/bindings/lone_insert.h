// Sparing a database without bindings the cost of stand-ins, in the one statement where it shows.
//
// An INSERT of one row pays for setting up a stand-in with every row. So while nothing is bound,
// the draw for its table's first column stays native in the plan. The first binding may come after
// that plan has been chosen, so the executor takes the sequence's lock first, and serves the draw
// late if it must.
#pragma once

#include "bindings/stand_ins.h"

extern "C" {
#include "nodes/plannodes.h"
}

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

// What the relation cache's callback passes on.
void forget_announced_bindings(Oid relid);

} // namespace snowflake
