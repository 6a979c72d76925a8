// Binding and unbinding a sequence, whether a function, a label or bind_new asks for it.
#pragma once

#include "bindings/blockers.h"
#include "bindings/label.h"

namespace snowflake
{

// Raises an error, with a hint, unless calls are served in this database.
void require_served_database();

// Each of these does all but storing the label. The caller has checked the ownership. They do
// nothing if the sequence is as `wanted` already.

// If there are blockers, it returns them and changes nothing.
Blockers try_change_binding(Oid relid, const Binding &wanted);

// It raises an error that gives all the blockers.
void change_binding(Oid relid, const Binding &wanted);

// pg_dump's scripts turn this setting off, and no application has a reason to.
inline bool is_restoring()
{
    return !check_function_bodies;
}

} // namespace snowflake
