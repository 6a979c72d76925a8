// Names that still lead to the same object when a statement is parsed.
//
// A lock on a relation does not keep its schema from being renamed. The schema's owner could then
// give the old name to a schema of their own, and have our statement run their code.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

// The quoted and qualified name of a relation that the caller has locked. Except on a standby, this
// also keeps the relation's schema from being renamed until the transaction ends.
const char *stable_name(Oid relid);

// The same name for use in a message. It needs no lock, and takes none.
const char *shown_name(Oid relid);

} // namespace snowflake
