// Work that waits for the end of the transaction.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

// Calls work(argument) when the top-level transaction is about to commit or be prepared, even if
// the current subtransaction is rolled back. The work may read catalogs and raise errors.
void before_commit(void (*work)(Datum), Datum argument);

} // namespace snowflake
