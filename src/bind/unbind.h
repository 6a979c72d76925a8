// Where a sequence goes on when it is unbound: above its IDs, or from its bookmark.
#pragma once

#include "sequence/label.h"
#include "sequence/open_sequence.h"

namespace snowflake
{

// The caller has called lock_to_change_binding(), and removes the label. The sequence's copies on
// other nodes have given no ID above `highest_elsewhere`.
void unbind(const OpenSequence &sequence, const Binding &old, int64 highest_elsewhere);

// If an unbinding has left the sequence above its IDs, takes it back to where it was bound. Raises
// an error if a value could then come again.
void go_back(Oid relid);

} // namespace snowflake
