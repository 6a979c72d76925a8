// What follows an ALTER of a sequence or of its table, whichever generator draws from it.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

// For the event triggers, which call it before anything else. It keeps a sequence logged if it is
// bound, attached or drawn from by a segment_ function in a default, and tells old_files.h of
// restarts. A second call for the same statement changes nothing.
void follow_alter(Node *statement);

// Whether a sequence has the increment of an attached one. This takes no lock.
bool is_set_up_for_stores(Oid relid);

// An unlogged table gives its persistence to the sequences that it owns, though nobody has asked
// for that. This makes such a sequence logged, and leaves any other alone.
void log_sequence_of_unlogged_table(Oid relid);

} // namespace snowflake
