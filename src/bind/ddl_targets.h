// Which tables a statement is about, read from its parse tree before it runs. Nothing is locked.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

// The OIDs of the existing tables in which it may change a key, or what a key's values meet.
List *tables_changed_by(Node *statement);

// The OIDs of the tables that it copies with LIKE and with all of these TableLikeOptions.
List *tables_copied_by(Node *statement, uint32 options);

// The OIDs of the parents of the table that it creates.
List *parents_named_by(Node *statement);

// The OID of the table that it attaches as a partition, or InvalidOid.
Oid table_attached_by(Node *statement);

// The OIDs of the tables that it drops or detaches.
List *tables_removed_by(Node *statement);

// Whether it gives a column another type, which no dump does.
bool changes_a_type(Node *statement);

} // namespace snowflake
