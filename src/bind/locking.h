// Taking the locks for a change of binding, in such a way that no other transaction fails.
#pragma once

#include "sequence/label.h"

namespace snowflake
{

// Does all that keeps no draw waiting. Returns false if the binding is `wanted` already.
bool prepare_to_change_binding(Oid relid, const Binding &wanted);

// Call it after that. It waits out every transaction that has drawn from the sequence, and keeps
// new draws waiting.
void lock_to_change_binding(Oid relid, const Binding &wanted);

} // namespace snowflake
