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

// Prepares the sequence for its new binding, and leaves it to the caller to store the label. The
// caller has checked the ownership. If the binding is `wanted` already, this does nothing. If there
// are blockers, it returns them and changes nothing.
Blockers try_change_binding(Oid relid, const Binding &wanted, Origin origin);

// The same, but it stores the label, or else raises an error that lists the blockers.
void set_binding(Oid relid, const Binding &wanted, Origin origin = Origin::request);

// Call it before PostgreSQL runs any SECURITY LABEL statement.
void prepare_for_label(const SecLabelStmt &statement);

// Call it while the library is being preloaded.
void install_binding_hooks();

// Call it instead if the library is loaded later.
void install_late_hooks();

} // namespace snowflake
