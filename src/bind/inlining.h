#pragma once

#include "pg/compat.h"

namespace snowflake
{

// The planner inlines SQL functions after serve_query() has run, so a call in an inlined body would
// not be served. A function that is not inlined is planned as a query of its own, and served then.
bool must_not_be_inlined(Oid function);

} // namespace snowflake
