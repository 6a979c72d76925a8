// All that segments need from bindings. src/bindings implements it.
#pragma once

#include "server/compat.h"

namespace snowflake
{

// Raises an error if the sequence is bound to give Snowflake IDs. Such a sequence has no values
// left, so a draw need not ask until it has found that.
void refuse_snowflake_sequence(Oid relid);

} // namespace snowflake
