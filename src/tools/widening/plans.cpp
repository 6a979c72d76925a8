// PL/pgSQL keeps the plan of an expression such as NEW.id + 1, and no change of the table drops it.
// After a widening, that trigger would fail in each connection that had run it, until it
// reconnects.

#include "pg/compat.h"

// PostgreSQL drops every cached plan when a schema may have changed. It tells the other connections
// at the commit.
SQL_FUNCTION(forget_plans)
{
    CacheInvalidateCatalog(NamespaceRelationId);
    PG_RETURN_VOID();
}
