// The columns that a sequence feeds, and the keys that they hold already.
//
// A column *uses* a sequence if it owns the sequence, or if its default names it. A column's
// default is its own, or else its domain's; an identity and a generated column have none. This is
// the one definition: key_columns.sql gives it to SQL, from either end. A search from the sequence
// leaves out the defaults of temporary tables, and those that a view has only from a domain.
//
// A *key column* is an integer or numeric column of a permanent table that uses the sequence. A
// sequence must start above those keys once it is attached or bound. Only the tables of the
// sequence's owner are read, because anyone can name a sequence in a default. Locking or reading
// another role's table would let that role delay the call, make it fail, choose its result, or run
// code in it.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

// The column that owns a sequence, as a serial's or an identity's. Its objectId may be InvalidOid.
ObjectAddress owning_column(Oid sequence);

// Whether a column of this type can be a key column.
bool is_key_type(Oid type);

// The ObjectAddresses of the columns of permanent tables that use a sequence, whoever owns them.
List *table_columns_using(Oid sequence);

// The same for those whose default calls a function, and names no sequence.
List *table_columns_calling(Oid function);

// The OIDs of the tables with key columns, in ascending order so that all callers lock them alike.
List *key_tables(Oid sequence);

// The highest committed key, read with the caller's rights. For each column of another role's table
// it gives a warning, whose hint ends in `next_step`.
std::optional<int64> highest_key(Oid sequence, const char *next_step);

} // namespace snowflake
