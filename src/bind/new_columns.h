// Guessing whether a new column, rule or trigger is too narrow for a bound key, or an old column
// for a new key. A statement has no `force`, so a guess refuses nothing.
#pragma once

#include "bind/blockers.h"

namespace snowflake
{

// The names of the columns that a statement creates, renames or gives a type. Call it before the
// statement runs. For ALTER TABLE, it also sets `table`.
List *columns_defined_by(Node *statement, Oid &table);

// Warns of those that have no foreign key, and are named like a key that they are too narrow for.
void warn_of_lookalikes(Oid table, const List *column_names);

// Adds the columns of that kind which exist before the sequence is bound.
void add_lookalike_blockers(Oid sequence, const Layout &layout, Blockers &blockers);

// The name of the rule, or of the trigger with a condition, that a statement creates, or else null.
// With a name, it also sets `table`.
const char *dependent_defined_by(Node *statement, Oid &table);

// Warns if that rule or trigger may cut a bound key short.
void warn_of_narrowing(Oid table, const char *dependent);

} // namespace snowflake
