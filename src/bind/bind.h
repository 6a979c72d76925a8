// Binding and unbinding a sequence, whether a function, a label or bind_new asks for it.
#pragma once

#include "sequence/label.h"

namespace snowflake
{

// The caller has checked the ownership. Raises an error that lists the blockers, if there are any.
void set_binding(Oid relid, const Binding &wanted);

// Call it before PostgreSQL runs any SECURITY LABEL statement.
void prepare_for_label(const SecLabelStmt &statement);

// Call it while the library is being preloaded.
void install_binding_hooks();

// Call it instead if the library is loaded later.
void install_late_hooks();

void define_bind_new_setting();

// Call it at the end of the statement that created the sequence.
void bind_if_wanted(Oid relid);

} // namespace snowflake
