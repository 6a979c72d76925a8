// The keys that tables hold already, which a sequence must start above once it is attached or
// bound.
//
// A key column is an integer or numeric column that owns the sequence, or names it in its own
// default or in its domain's default. Only the tables of the sequence's owner count, because anyone
// can name a sequence in a default. Locking or reading another role's table would let that role
// delay the call, make it fail, choose its result, or run code in it.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

// The OIDs of the tables with key columns, in ascending order so that all callers lock them alike.
List *key_tables(Oid sequence);

// The highest committed key, read with the caller's rights. For each column of another role's table
// it gives a warning, whose hint ends in `next_step`.
std::optional<int64> highest_key(Oid sequence, const char *next_step);

} // namespace snowflake
