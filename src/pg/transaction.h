// Whether the transaction may write, and work that waits for its commit.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

// Raises the errors that nextval() does in a read-only transaction, a standby or a parallel query.
void require_writable(const char *command);

// Whether require_writable() would pass, except that a parallel query's leader may draw. A draw
// needs no transaction id, changes no snapshot and keeps its state in this process, so it changes
// nothing that the workers have copied from the leader.
bool may_draw();

// Calls work(argument) when the top-level transaction is about to commit or be prepared, even if
// the current subtransaction is rolled back. The work may read catalogs and raise errors.
void before_commit(void (*work)(Datum), Datum argument);

} // namespace snowflake
