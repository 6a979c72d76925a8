// Warning of a new column that has no foreign key, and is named like a bound key that it is too
// narrow for. That is a guess, and a statement has no `force`, so it refuses nothing.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

// The names of the columns that a statement creates or gives a type. Call it before the statement
// runs. For ALTER TABLE, it also sets `table`.
List *columns_defined_by(Node *statement, Oid &table);

void warn_of_lookalikes(Oid table, const List *column_names);

} // namespace snowflake
