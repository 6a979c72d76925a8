// Keeping the planner from inlining a SQL function that calls a sequence function.
//
// The planner inlines SQL functions after serve_query() has run, so a call in an inlined body would
// not be served. A function that is not inlined is planned as a query of its own, and served then.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

bool must_not_be_inlined(Oid function);

} // namespace snowflake
