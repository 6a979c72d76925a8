// The sequences that a default names. Its *holder* is a row of pg_attrdef, or a domain.
//
// A default such as nextval('users_seq'::text) looks its sequence up at each call, so pg_depend has
// no row for it. The application's search_path is not known here. A name without a schema is taken
// to mean the sequence in the schema of the table or the domain, or else the one in "public", or
// else the only one of that name. pg_get_serial_sequence('users', 'id') names a sequence too, and
// its table is looked for in the first two of those places.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

// A default's expression, in which each name is the constant that 'users_seq'::regclass would be.
// Null if there is no holder, or it has just been dropped.
Node *default_in(const ObjectAddress &holder);

// The OIDs of the sequences that it names in either way, each once.
List *sequences_in_default(const ObjectAddress &holder);

// The ObjectAddresses of the holders that name a sequence only by text. A connection's first call
// reads all defaults, and a later one only those of the tables that have changed.
List *defaults_naming_by_text(Oid sequence);

} // namespace snowflake
