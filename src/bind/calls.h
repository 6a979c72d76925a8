// What the replacements of nextval(), currval() and lastval() do.
//
// PostgreSQL keeps currval() and lastval() where no extension can set them. So the values drawn
// from bound sequences are kept in each SessionSequence, and every served call records whether
// PostgreSQL's value or ours is the current one.
#pragma once

#include "sequence/session.h"

namespace snowflake
{

// Makes `value` the currval() of a sequence.
void remember(ServedState &state, int64 value);

// Takes the sequence's lock. Any other relation gives false, and is left to PostgreSQL's own error.
// A made-up OID gets that error here, before PostgreSQL has kept an entry for it.
bool is_parked(Oid relid);

// Whether PostgreSQL's own currval() or lastval() may be out of date.
inline bool has_bound_values;
bool is_lastval_bound();

// Call it before code runs that may draw natively, from any sequence, at any time in the rest of
// this transaction.
enum class Odds { possible, likely };
void expect_unserved_draws(Odds odds);
bool may_draw_unserved();

// For DISCARD SEQUENCES.
void discard_bound_values();

} // namespace snowflake
