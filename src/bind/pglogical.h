// pglogical's synchronization of sequences, which reads and writes their pages past every hook.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

// Call it while the library loads. It does nothing unless the server preloads pglogical.
void watch_pglogical();

// Call it when a sequence is about to be bound or unbound.
void tell_pglogical_of_binding(Oid relid);

} // namespace snowflake
