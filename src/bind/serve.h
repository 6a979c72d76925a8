// Redirecting the sequence calls in a statement to their replacements.
//
// Each function changes the tree that it is given, and looks the replacements up only when it finds
// a sequence call. If the database has no replacements, the call stays as it is. Stored expressions
// are never touched, so views and defaults read as they were written.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

// If the entry is a native draw, which is an identity or an unserved nextval() of a constant,
// returns its sequence. Otherwise returns InvalidOid.
Oid sequence_drawn_by(const TargetEntry *entry);

// Serves a query that is about to be planned. One native draw may be `spared`, and
// serve_planned_draw() can then serve it in the finished plan.
Query *serve_query(Query *query, const TargetEntry *spared);
void serve_planned_draw(TargetEntry &entry);

// Serves only lastval() and setval(). See late_hooks.cpp.
void serve_without_preloading(Query *query);

// For a utility statement whose arguments PostgreSQL evaluates without the planner: CALL, and
// EXECUTE alone or within another statement.
bool has_unplanned_arguments(Node *statement);
void serve_arguments(Node *statement, const char *source);

// For a default that COPY is about to evaluate. It adds the OID of each call's sequence to
// `sequences`, or InvalidOid where that is not a constant.
Node *serve_copy_default(Node *expression, List *&sequences);

// The planner inlines SQL functions after serve_query() has run, so a call in an inlined body would
// not be served. A function that is not inlined is planned as a query of its own, and served then.
bool must_not_be_inlined(Oid function);

} // namespace snowflake
