// Dropping the extension while sequences are bound, which would leave them sealed for good.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

// Whether the statement can take the extension with it.
bool may_drop_extension(const Node *statement);

// Call it before such a statement runs.
void expect_drop(Node *statement);

// The object access hook calls it for each relation that is about to be dropped. If the extension
// is going, this unbinds every sequence under CASCADE, and otherwise raises an error.
void relation_dropped(Oid relid);

} // namespace snowflake
