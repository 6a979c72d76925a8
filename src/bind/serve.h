// Redirecting the sequence calls in a statement to their replacements.
//
// Each function changes the tree that it is given, and only where is_served() says so. Stored
// expressions are never touched, so views and defaults read as they were written.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

// Whether a call of one of PostgreSQL's functions on sequences is to be served. `sequence` is its
// argument, or InvalidOid if that is not known.
//
// In a database with bindings, every call is. Elsewhere there are two exceptions. A setval() is
// served if it could unpark an attached sequence, and lastval() once the connection makes keys with
// our own functions.
bool is_served(Oid function, Oid sequence);

// A call's arguments with the defaults that it leaves out, or NIL if it leaves none out.
List *with_default_arguments(const FuncExpr &call);

// For a query that is about to be planned.
Query *serve_query(Query *query);

// Whether the value of a served setval() is computed from max(), as when a script sets a sequence
// to its highest key. Such a call wants no block.
bool sets_to_maximum(const FmgrInfo &setval);

// For an expression that has no identity, or a list of them.
bool has_call_to_serve(void *expression);
void serve_expression(void *expression);

// For a default that COPY is about to evaluate. Sets `is_changed` if it serves a call.
Node *serve_copy_default(Node *expression, bool &is_changed);

// Call it while the library loads.
void prepare_to_serve();

} // namespace snowflake
