// Taking the locks for a change of binding, in such a way that no other transaction fails.
#pragma once

#include "sequence/label.h"

namespace snowflake
{

// Waits out every transaction that has drawn from the sequence, and keeps new draws waiting.
// Returns false, and keeps no draw waiting, if the binding is `wanted` already.
bool lock_to_change_binding(Oid relid, const Binding &wanted);

} // namespace snowflake
