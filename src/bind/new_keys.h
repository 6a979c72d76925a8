// Binding the keys that DDL makes: by the rule for new keys, or like the key that they replace or
// copy. Here a key is a column of a primary key that gets a sequence's values as they are.
//
// A migration can take several statements to make a key. So a sequence is bound by the statement
// that first makes it a key's, and one that was a key's before stays as its owner has left it.
#pragma once

#include "sequence/label.h"

namespace snowflake
{

// Call it before a statement changes, copies or drops the table.
void remember_keys(Oid table);

// Whether this transaction has seen a key that a later one could replace.
bool remembers_keys();

// Call the rest after the statement.
void bind_new_keys(const List *tables, const Binding &rule);

// For a table that was made with LIKE original INCLUDING IDENTITY.
void bind_copied_identities(Oid table, Oid original);

// For the rule "segment", which covers every new sequence.
void bind_new_segment(Oid sequence);

} // namespace snowflake
