// Sparing a database without bindings the cost of stand-ins, in the one statement where it shows.
//
// An INSERT of one row pays for setting up a stand-in with every row. So while nothing is bound,
// the draws that fill its columns stay native in the plan. The first binding may come after that
// plan has been chosen, so the executor takes their locks first, and serves them late if it must.
#pragma once

#include "bindings/stand_ins.h"

extern "C" {
#include "nodes/plannodes.h"
}

namespace snowflake
{

// Whether nothing is bound, and the connection has no bound value that lastval() could give.
bool is_binding_free();

// Whether the draws that are whole entries of this query's target list can stay native.
bool may_draw_natively(const Query &query);

// Returns the plan to execute, which is a served copy if native draws are no longer right.
PlannedStmt *serve_late_if_needed(PlannedStmt *plan);

// Makes every connection find out, at the commit, that the database has bindings.
void announce_binding();

// What the relation cache's callback passes on.
void forget_announced_bindings(Oid relid);

} // namespace snowflake
