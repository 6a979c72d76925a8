#include "bind/locking.h"

#include "bind/replacements.h"
#include "pg/catalog.h"
#include "pg/wait.h"
#include "sequence/key_columns.h"
#include "sequence/page.h"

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

// A statement that was already running cannot plan again, and is recognised by its older snapshot.
// This waits for the transactions whose snapshots are no newer than `installer`, within
// lock_timeout. The caller holds a lock on the extension.
void wait_for_old_plans(const Replacements &functions, TransactionId installer)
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

// The sequence, and every table that highest_key() reads.
List *relations_to_lock(Oid relid)
{
    List *relations = lappend_oid(NIL, relid);
    foreach_oid(table, key_tables(relid))
        relations = list_concat(relations, find_all_inheritors(table, NoLock, nullptr));
    return relations;
}

// Some transactions draw a value before they touch the table, and others after. To be in no
// deadlock with either kind, this never waits for one of its locks while it holds another.
void lock_with_key_tables(Oid relid, LOCKMODE table_mode)
{
    const auto mode_of = [&](Oid other) {
        return other == relid ? ShareRowExclusiveLock : table_mode;
    };
    for (Oid awaited = relid;;) {
        LockRelationOid(awaited, mode_of(awaited));
        const List *relations = relations_to_lock(relid);
        const auto at = [relations](int index) { return list_nth_oid(relations, index); };

        int held = 0;
        while (held < list_length(relations) &&
               ConditionalLockRelationOid(at(held), mode_of(at(held))))
            ++held;
        if (held == list_length(relations))
            return;

        UnlockRelationOid(awaited, mode_of(awaited));
        awaited = at(held);
        while (held-- > 0)
            UnlockRelationOid(at(held), mode_of(at(held)));
    }
}

// Whether this transaction created the sequence. If so, no other transaction has a plan for it.
bool is_new(Oid relid)
{
    Relation sequence = relation_open(relid, NoLock);
    const bool result = sequence->rd_createSubid != InvalidSubTransactionId;
    relation_close(sequence, NoLock);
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

bool lock_to_change_binding(Oid relid, const Binding &wanted)
{
    // This lock keeps out only other changes to the sequence.
    LockRelationOid(relid, ShareUpdateExclusiveLock);
    if (get_rel_relkind(relid) != RELKIND_SEQUENCE)
        relation_close(lock_sequence(relid), NoLock); // for its error
    if (binding_of(relid) == wanted)
        return false;
    const bool has_users = !is_new(relid);
    UnlockRelationOid(relid, ShareUpdateExclusiveLock);

    // DROP EXTENSION must see every binding.
    if (wanted.kind != Binding::none) {
        LockDatabaseObject(ExtensionRelationId, own_extension(), 0, AccessShareLock);
        require_served_database();
    }

    const std::optional<Replacements> functions = replacements();
    if (wanted.kind != Binding::snowflake || !functions) {
        LockRelationOid(relid, ShareRowExclusiveLock);
    } else if (const TransactionId installer = installed_by(*functions);
               TransactionIdIsCurrentTransactionId(installer)) {
        // Other connections cannot see the extension yet, so their plans are not served. Lock the
        // tables against writes: an insert that has waited for its table is planned again.
        lock_with_key_tables(relid, ShareRowExclusiveLock);
    } else {
        if (has_users)
            wait_for_old_plans(*functions, installer);
        lock_with_key_tables(relid, AccessShareLock);
    }
    return true;
}

} // namespace snowflake
