// The triggers that keep attachments and their sequences in step. In a database that has no
// attachment, an event trigger only finds the table empty.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

// TRUNCATE ... RESTART IDENTITY fires no event trigger. So the table that owns an attached sequence
// gets a trigger, which parks the sequence again.
void add_truncate_trigger(Oid sequence);

// The trigger stays if another of the table's sequences is attached.
void remove_truncate_trigger(Oid sequence);

} // namespace snowflake
