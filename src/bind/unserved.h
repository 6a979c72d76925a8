// Calls that PostgreSQL answers itself although the database has bindings: those in a constraint,
// in a subscriber's default, or in another library's C code. None of them may give a wrong value.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

// Call it when a function is about to be used in an expression, or as a trigger. It raises an error
// for an unserved call whose answer could be wrong, and tells lastval() of one that may draw.
void check_unserved_call(Oid function);
void check_unserved_trigger(Oid function);

// Call it before a utility statement runs.
void check_unserved_statement(Node *statement);

// Adds the binding and the cure to PostgreSQL's error for a sealed or parked sequence.
void explain_unserved_draw(ErrorData &error);

} // namespace snowflake
