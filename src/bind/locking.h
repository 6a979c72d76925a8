// Taking the locks for a change of binding, in such a way that no other transaction fails.
#pragma once

#include "sequence/label.h"

namespace snowflake
{

// A plan from before the extension existed is not served, and would fail on a sealed sequence. A
// connection processes the invalidations from CREATE EXTENSION only when it starts a transaction or
// takes a new lock, so one that is idle in a transaction has to be signalled.
//
// Makes the database's idle connections process their invalidations when this transaction has
// ended.
void announce_extension();

// Waits out every transaction that has drawn from the sequence, and keeps new draws waiting.
// Returns false, and keeps no draw waiting, if the binding is `wanted` already.
bool lock_to_change_binding(Oid relid, const Binding &wanted);

} // namespace snowflake
