// Binding and unbinding a sequence, whether a function, a label or bind_new asks for it.
#pragma once

#include "bind/blockers.h"
#include "sequence/label.h"

namespace snowflake
{

// Whether this connection runs a dump. Migrations turn check_function_bodies off too, but pg_dump
// also empties the search path and turns row_security off. Either of those will do, because people
// edit out the first, and --enable-row-security leaves out the second.
bool is_running_a_dump();

// What try_change_binding() would find now against Snowflake IDs, apart from add_key_blockers():
// the sequence's definition, the value that it has reached, and the stored keys. The caller has
// checked the ownership. This changes nothing, keeps no lock, and makes no draw wait.
Blockers own_blockers(Oid relid, const Layout &layout);

// Prepares the sequence for its new binding, and leaves it to the caller to store the label. The
// caller has checked the ownership. If the binding is `wanted` already, only the copies on a
// cluster's nodes can change. If there are blockers, it returns them and changes nothing.
Blockers try_change_binding(Oid relid, const Binding &wanted, Origin origin);

// The same, but it stores the label, or else raises an error that lists the blockers.
void set_binding(Oid relid, const Binding &wanted, Origin origin = Origin::request);

// Call it before PostgreSQL runs any SECURITY LABEL statement.
void prepare_for_label(const SecLabelStmt &statement);

} // namespace snowflake
