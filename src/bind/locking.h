// Taking the locks for a change of binding, in such a way that no other transaction fails.
#pragma once

#include "sequence/label.h"

namespace snowflake
{

// The steps of a change during which draws can go on. Returns false if the binding is `wanted`
// already.
bool prepare_to_change_binding(Oid relid, const Binding &wanted);

// Waits out every transaction that has drawn from the sequence, and keeps new draws waiting. Call
// prepare_to_change_binding() first.
void lock_to_change_binding(Oid relid, const Binding &wanted);

} // namespace snowflake
