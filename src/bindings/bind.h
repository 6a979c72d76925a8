// Binding and unbinding a sequence, whether a function, a label or bind_new asks for it.
#pragma once

#include "bindings/blockers.h"
#include "bindings/label.h"

namespace snowflake
{

// Both functions prepare the sequence for its new binding, and leave it to the caller to store the
// label. The caller has checked the ownership. They do nothing if the binding is `wanted` already.

// If there are blockers, this one returns them and changes nothing.
Blockers try_change_binding(Oid relid, const Binding &wanted);

// This one raises an error that gives them all.
void change_binding(Oid relid, const Binding &wanted);

// Calls change_binding(), and stores the label.
void set_binding(Oid relid, const Binding &wanted);

// pg_dump's scripts turn this setting off, and no application has a reason to.
inline bool is_restoring()
{
    return !check_function_bodies;
}

} // namespace snowflake
