// The keys that tables hold already, which a sequence must start above once it is attached or
// bound.
//
// A key column is an integer or numeric column that owns the sequence, or has it in its own default
// or its domain's. Anyone can name a sequence in a default. To lock or read another role's table
// would let that role delay or fail the call, choose its result, or run code in it, so only the
// tables of the sequence's owner count.
#pragma once

#include "server/compat.h"

namespace snowflake
{

// The OIDs of those tables, in an order that is fit for locking.
List *key_tables(Oid sequence);

// The highest committed key, read with the caller's rights. It warns of other roles' tables, with a
// hint that ends in `next_step`.
std::optional<int64> highest_key(Oid sequence, const char *next_step);

} // namespace snowflake
