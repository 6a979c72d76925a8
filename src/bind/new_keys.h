// The setting bind_new, which binds sequences as they are created.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

void define_bind_new_setting();

// Call it at the end of the statement that created the sequence.
void bind_if_wanted(Oid relid);

} // namespace snowflake
