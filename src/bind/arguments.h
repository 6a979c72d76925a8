// Serving the expressions of utility statements, which PostgreSQL evaluates without the planner.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

// Returns the statement, or a copy whose sequence calls are served: those in the arguments of CALL
// and EXECUTE, the WHERE of COPY, a partition's bounds, and what ALTER TABLE fills a column with.
PlannedStmt *serve_arguments(PlannedStmt *planned, const char *source);

} // namespace snowflake
