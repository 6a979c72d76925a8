// Takes the copies from a rehearsal to the moment at which they are ready for the swap.
#pragma once

#include "tools/online/swap.h"

namespace snowflake
{

// Calls work() in the procedure's present transaction, which must be new, and commits. The caller's
// isolation level and lock timeout do not apply. Memory lasts until the commit, unless the work
// switches to another context.
template <typename Work>
void in_transaction(Work work)
{
    XactIsoLevel = XACT_READ_COMMITTED;
    MemoryContext caller = MemoryContextSwitchTo(CurTransactionContext);
    // Left to the kernel, gigabytes of pages go to disk at once, and every commit waits for them.
    for (const auto &[name, value] : {std::pair{"search_path", "pg_catalog, pg_temp"},
                                      {"lock_timeout", "0"},
                                      {"backend_flush_after", "512kB"}})
        set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_LOCAL, true, 0,
                          false);
    work();
    MemoryContextSwitchTo(caller);
    SPI_commit();
}

// The same with a lock on a relation, if one is given, and then a snapshot. To wait with a snapshot
// could be a deadlock with CREATE INDEX CONCURRENTLY, which waits for snapshots under its lock.
template <typename Work>
void in_snapshot(Oid relid, LOCKMODE mode, Work work)
{
    in_transaction([&] {
        if (OidIsValid(relid))
            LockRelationOid(relid, mode);
        PushActiveSnapshot(GetTransactionSnapshot());
        work();
        PopActiveSnapshot();
    });
}

template <typename Work>
void in_snapshot(Work work)
{
    in_snapshot(InvalidOid, NoLock, work);
}

// Under the rehearsal's locks: gives each target a copy that has its shape, and keeps the one that
// it has where that will do. Raises an error if the widening could not finish.
void begin_copies(const List *targets, const char *call);

// Commits often. A target ends as settled, or as stale.
void settle_copies(const List *targets, std::optional<int> rows_per_second);

} // namespace snowflake
