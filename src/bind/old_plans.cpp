#include "bind/old_plans.h"

#include "pg/extension_objects.h"
#include "pg/wait.h"

extern "C" {
#include "catalog/pg_extension.h"
#include "storage/procsignal.h"
#include "utils/array.h"
#include "utils/fmgrprotos.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"
}

namespace snowflake
{
namespace
{

constexpr Millis poll_interval{10};

// ProcArrayLock is not needed: a process that starts later has no old plan, and the signal is
// harmless to any process.
void signal_connections()
{
    std::for_each(ProcGlobal->allProcs, ProcGlobal->allProcs + MaxBackends,
                  [](const PGPROC &other) {
                      if (const int pid = other.pid; pid != 0 && other.databaseId == MyDatabaseId)
                          SendProcSignal(pid, PROCSIG_CATCHUP_INTERRUPT, -1);
                  });
}

struct Transactions {
    const VirtualTransactionId *ids;
    int count;

    const VirtualTransactionId *begin() const { return ids; }
    const VirtualTransactionId *end() const { return ids + count; }

    bool has(const VirtualTransactionId &id) const
    {
        return std::any_of(begin(), end(), [&](const VirtualTransactionId &other) {
            return VirtualTransactionIdEquals(id, other);
        });
    }
};

Transactions with_old_snapshots(TransactionId installer)
{
    Transactions found{};
    found.ids =
        GetCurrentVirtualXIDs(installer, true, false,
                              PROC_IS_AUTOVACUUM | PROC_IN_VACUUM | PROC_IN_SAFE_IC, &found.count);
    return found;
}

// The processes that are binding a sequence, this one among them.
List *binders()
{
    LOCKTAG tag;
    SET_LOCKTAG_OBJECT(tag, MyDatabaseId, ExtensionRelationId, own_extension(), 0);
    Transactions others{};
    others.ids = GetLockConflicts(&tag, AccessExclusiveLock, &others.count);

    List *pids = lappend_int(NIL, MyProcPid);
    for (const VirtualTransactionId &other : others)
        pids = lappend_int(pids, process_of(other));
    return pids;
}

// Whether the process is a binder, or waits for one's lock, directly or through others.
bool depends_on_a_binder(int pid)
{
    const List *binding = binders();
    List *chain = lappend_int(NIL, pid);
    for (int index = 0; index < list_length(chain); ++index) {
        const int next = list_nth_int(chain, index);
        if (list_member_int(binding, next))
            return true;
        ArrayType *blockers =
            DatumGetArrayTypeP(DirectFunctionCall1(pg_blocking_pids, Int32GetDatum(next)));
        std::for_each_n(reinterpret_cast<const int32 *>(ARR_DATA_PTR(blockers)),
                        ArrayGetNItems(ARR_NDIM(blockers), ARR_DIMS(blockers)),
                        [&](int32 blocker) { chain = list_append_unique_int(chain, blocker); });
    }
    return false;
}

// While an old transaction is open anywhere on the server, new snapshots count as old too. So
// `other` may be running a statement that is served, and is only waiting for a lock that a binder
// holds. Waiting for such a transaction would be a deadlock, so it is skipped. For the same reason
// the caller polls: waiting on the transaction's lock could make it a deadlock's victim.
bool is_worth_waiting_for(const VirtualTransactionId &other, TransactionId installer)
{
    MemoryContext scratch =
        AllocSetContextCreate(CurrentMemoryContext, "old plans", ALLOCSET_SMALL_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(scratch);
    const bool result =
        with_old_snapshots(installer).has(other) && !depends_on_a_binder(process_of(other));
    MemoryContextSwitchTo(caller);
    MemoryContextDelete(scratch);
    return result;
}

} // namespace

void announce_extension()
{
    // TopTransactionContext is reset after the commit has sent its invalidations.
    auto *callback = static_cast<MemoryContextCallback *>(
        MemoryContextAllocZero(TopTransactionContext, sizeof(MemoryContextCallback)));
    callback->func = [](void *) { signal_connections(); };
    MemoryContextRegisterResetCallback(TopTransactionContext, callback);
}

void wait_for_old_plans(const StandIns &functions, TransactionId installer)
{
    static Oid waited_for;
    if (waited_for == functions.nextval || !TransactionIdIsNormal(installer))
        return;

    signal_connections(); // COMMIT PREPARED announces nothing
    const TimestampTz start = GetCurrentTimestamp();
    for (const VirtualTransactionId &other : with_old_snapshots(installer)) {
        while (is_worth_waiting_for(other, installer)) {
            if (LockTimeout > 0 &&
                TimestampDifferenceExceeds(start, GetCurrentTimestamp(), LockTimeout))
                ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
                        errmsg("could not bind a sequence within lock_timeout"),
                        errdetail("Process %d may be running a statement from before pg_snowflake "
                                  "was created or updated.",
                                  process_of(other)));
            sleep_on_latch(poll_interval, WaitFor::old_snapshot);
        }
    }
    waited_for = functions.nextval;
}

} // namespace snowflake
