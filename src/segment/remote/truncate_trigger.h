// TRUNCATE ... RESTART IDENTITY fires no event trigger. So the table that owns an attached sequence
// gets a trigger, which parks the sequence again.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

void add_truncate_trigger(Oid sequence);

// The trigger stays if another of the table's sequences is attached.
void remove_truncate_trigger(Oid sequence);

} // namespace snowflake
