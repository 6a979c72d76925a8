// Binding and unbinding a sequence, whether a function, a label or bind_new asks for it.
#pragma once

#include "bind/snowflake_sequence.h"
#include "sequence/label.h"

namespace snowflake
{

// Prepares the sequence for its new binding, and leaves it to the caller to store the label. The
// caller has checked the ownership. If the binding is `wanted` already, this does nothing. If there
// are blockers, it returns them and changes nothing.
Blockers try_change_binding(Oid relid, const Binding &wanted);

// The same, but raises an error that lists the blockers.
void change_binding(Oid relid, const Binding &wanted);

// Calls change_binding(), and stores the label.
void set_binding(Oid relid, const Binding &wanted);

// Whether a dump is being restored. pg_dump's scripts turn check_function_bodies off, and no
// application has a reason to.
inline bool is_restoring()
{
    return !check_function_bodies;
}

// Call it before PostgreSQL runs any SECURITY LABEL statement.
void prepare_for_label(const SecLabelStmt &statement);

void define_bind_new_setting();

// Call it at the end of the statement that created the sequence.
void bind_if_wanted(Oid relid);

} // namespace snowflake
