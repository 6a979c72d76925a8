// Showing a bound sequence as a healthy native one, though it is sealed or parked.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

// The walk in serve.cpp passes on each query before it looks inside, and each call of a built-in
// function that is no sequence call. These may change what they are given.
void serve_last_values(Query &query);
void serve_last_value(FuncExpr &call);

// For the planner hook while pg_upgrade is at work, and nothing else is served. It serves what
// reads and sets a Snowflake sequence; see upgrading.h.
void serve_upgrade(Query &query);

} // namespace snowflake
