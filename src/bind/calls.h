// What the replacements of nextval(), currval(), lastval() and setval() do.
//
// PostgreSQL keeps currval() and lastval() where no extension can set them. So the values drawn
// from bound sequences are kept in each SessionSequence, and every served call records whether
// PostgreSQL's value or ours is the current one.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

// Whether PostgreSQL's own currval() or lastval() may be out of date.
inline bool has_bound_values;
bool is_lastval_bound();

// Call it when a nextval() that is not served is being compiled in the current memory context. That
// call may draw from any sequence until the context is reset.
void expect_unserved_draws();

// Notes that an unbound sequence may have given the latest value, so that lastval() fails instead
// of returning an older bound one.
void doubt_lastval();

// For DISCARD SEQUENCES.
void discard_bound_values();

} // namespace snowflake
