// All that segments need from bindings. src/bindings implements it.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

// Raises an error if the sequence is bound to give Snowflake IDs. Such a sequence is sealed and has
// no values left, so a draw need not call this until it finds that none are left.
void refuse_snowflake_sequence(Oid relid);

} // namespace snowflake
