#include "bind/first_binding.h"

#include "bind/calls.h"
#include "bind/replacements.h"
#include "pg/catalog.h"
#include "pg/wait.h"
#include "sequence/label.h"
#include "sequence/old_files.h"

namespace snowflake
{
namespace
{

constexpr Millis poll_interval{10};

// What each backend tells binders. Only the backend itself writes its byte. Every access is
// sequentially consistent: a backend sets its flag and then reads its invalidations, a binder
// sends one and then reads the flags, and one must see the other.
enum Flag : uint8 {
    draws_natively = 1, // it may run a plan with a native draw
    calls_functions = 2 // its transaction has called a user's function
};
std::atomic<uint8> *flags;
uint8 own_flags;

bool has_flag(const PGPROC &process, Flag flag)
{
    return (flags[&process - ProcGlobal->allProcs].load() & flag) != 0;
}

void set_own_flag(Flag flag, bool value)
{
    const uint8 wanted = value ? own_flags | flag : own_flags & ~flag;
    if (std::exchange(own_flags, wanted) != wanted)
        flags[MyProc - ProcGlobal->allProcs].store(wanted);
}

shmem_startup_hook_type next_shmem_startup;

// These few bytes need no request, since PostgreSQL leaves room for small structures.
void attach_flags()
{
    if (next_shmem_startup != nullptr)
        next_shmem_startup();
    bool found = false;
    LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
    flags = static_cast<std::atomic<uint8> *>(
        ShmemInitStruct("pg_snowflake plans", MaxBackends, &found));
    if (!found)
        std::uninitialized_value_construct_n(flags, MaxBackends);
    LWLockRelease(AddinShmemInitLock);
}

// Every transaction that binds a sequence holds this lock, in a mode that blocks nobody.
LOCKTAG binders_lock()
{
    LOCKTAG tag;
    SET_LOCKTAG_OBJECT(tag, MyDatabaseId, SecLabelRelationId, InvalidOid, 0);
    return tag;
}

// A prepared transaction is listed as 0.
List *other_binders()
{
    const LOCKTAG tag = binders_lock();
    int count = 0;
    const VirtualTransactionId *holders = GetLockConflicts(&tag, AccessExclusiveLock, &count);
    List *pids = NIL;
    for (int index = 0; index < count; ++index)
        pids = lappend_int(pids, process_of(holders[index]));
    return pids;
}

// An announcement is an invalidation of pg_seclabel's entry in the relation cache.
uint64 announcements = 1;
Cached<bool> has_bindings;
bool has_native_plans;
bool has_served_plans;
LocalTransactionId binding_transaction = InvalidLocalTransactionId;

// A connection that has a bound value goes on serving after the last binding has gone, until
// DISCARD SEQUENCES, since it would otherwise lose its currval().
bool look_for_bindings()
{
    if (has_bound_values || may_undo_unbinding() || is_binding_transaction())
        return true;

    // A binder may commit between the two looks, but it announces that before it lets its lock go.
    while (!has_bindings.holds_at(announcements)) {
        const uint64 heard = announcements;
        const bool found = has_bound_sequences();
        if (!found && other_binders() != NIL)
            return true; // but not for good, since a rollback is not announced
        has_bindings.get(heard, [found] { return found; });
        AcceptInvalidationMessages();
    }
    return has_bindings.last();
}

bool must_serve()
{
    return may_have_replacements() && look_for_bindings() && can_bind();
}

// Whether a portal could still start or resume a plan. The protocol's unnamed portal counts as
// ready even when it has given its last row.
//
// The portals can be listed only through their memory contexts, which bear their names.
// ThereAreNoReadyPortals() will not do, since it leaves its scan open when it finds one.
bool has_unfinished_portal()
{
    if (Portal unnamed = GetPortalByName("");
        unnamed != nullptr && unnamed->status == PORTAL_READY && !unnamed->atEnd)
        return true;

    MemoryContext portals = TopMemoryContext->firstchild;
    while (strcmp(portals->name, "TopPortalContext") != 0)
        portals = portals->nextchild;
    for (MemoryContext each = portals->firstchild; each != nullptr; each = each->nextchild) {
        if (Portal portal = GetPortalByName(each->ident);
            portal != nullptr && portal->status == PORTAL_READY)
            return true;
    }
    return false;
}

bool is_between_statements()
{
    return !FirstSnapshotSet || (MyBackendType == B_BACKEND && debug_query_string == nullptr &&
                                 !ActiveSnapshotSet() && !has_unfinished_portal());
}

void hear_announcement(Datum /*argument*/, Oid relid)
{
    if (OidIsValid(relid) && relid != SecLabelRelationId)
        return;
    ++announcements;
    if (std::exchange(has_native_plans, false))
        ResetPlanCache();
    if ((own_flags & draws_natively) != 0 && is_between_statements())
        set_own_flag(draws_natively, false);
}

void end_transaction(XactEvent event, void * /*argument*/)
{
    if (event != XACT_EVENT_COMMIT && event != XACT_EVENT_ABORT && event != XACT_EVENT_PREPARE)
        return;
    set_own_flag(calls_functions, false);
    if (!has_native_plans)
        set_own_flag(draws_natively, false);
}

// Unlike announce_binding(), this does not wait for the commit.
void announce_now()
{
    SharedInvalidationMessage message{};
    message.rc = {SHAREDINVALRELCACHE_ID, MyDatabaseId, SecLabelRelationId};
    SendSharedInvalidMessages(&message, 1);
}

// A connection reads its invalidations when it starts a transaction or takes a new lock, and
// between statements when it gets this signal.
void wake(int pid)
{
    SendProcSignal(pid, PROCSIG_CATCHUP_INTERRUPT, INVALID_PROC_NUMBER);
}

// ProcArrayLock is not needed. A process that starts later has no old plan, the signal harms no
// process, and the caller looks again before it waits for one.
template <typename Visit>
void for_each_flagged_process(Visit visit)
{
    for (const PGPROC *other = ProcGlobal->allProcs; other != ProcGlobal->allProcs + MaxBackends;
         ++other) {
        if (other != MyProc && other->databaseId == MyDatabaseId &&
            has_flag(*other, draws_natively))
            visit(*other);
    }
}

// Whether the process is one of those, or waits for one's lock, directly or through others.
bool depends_on(int pid, const List *processes)
{
    List *chain = lappend_int(NIL, pid);
    for (int index = 0; index < list_length(chain); ++index) {
        const int next = list_nth_int(chain, index);
        if (list_member_int(processes, next))
            return true;
        ArrayType *blockers =
            DatumGetArrayTypeP(DirectFunctionCall1(pg_blocking_pids, Int32GetDatum(next)));
        std::for_each_n(reinterpret_cast<const int32 *>(ARR_DATA_PTR(blockers)),
                        ArrayGetNItems(ARR_NDIM(blockers), ARR_DIMS(blockers)),
                        [&](int32 blocker) { chain = list_append_unique_int(chain, blocker); });
    }
    return false;
}

// A statement locks its tables before its plan is chosen, but the functions that it calls do not.
// For any other lock it waits as it runs.
bool waits_as_it_runs(const PGPROC &process)
{
    if (has_flag(process, calls_functions))
        return true;
    const int pid = process.pid;
    const LockData *locks = GetLockStatusData();
    return std::any_of(locks->locks, locks->locks + locks->nelements, [pid](const auto &lock) {
        return lock.pid == pid && lock.waitLockMode != NoLock &&
               (lock.locktag.locktag_type != LOCKTAG_RELATION ||
                get_rel_relkind(lock.locktag.locktag_field2) == RELKIND_SEQUENCE);
    });
}

// A process whose statement will go on with its old plan when this transaction ends, or 0.
int passed_over;

// To wait for a process that waits for this one would be a deadlock. So would two binders that
// wait for each other.
bool can_wait_for(const PGPROC &other)
{
    const int pid = other.pid;
    const List *binders = lappend_int(other_binders(), MyProcPid);
    if (!depends_on(pid, binders))
        return true;
    if (!list_member_int(binders, pid) && waits_as_it_runs(other))
        passed_over = pid;
    return false;
}

// This polls, because a wait for the other's lock could make the other a deadlock's victim.
void wait_for(const PGPROC &other, TimestampTz start)
{
    const int pid = other.pid;
    const LocalTransactionId transaction = local_transaction_id(&other);
    const auto is_in_the_way = [&] {
        return LocalTransactionIdIsValid(transaction) &&
               local_transaction_id(&other) == transaction && has_flag(other, draws_natively);
    };

    MemoryContext scratch =
        AllocSetContextCreate(CurrentMemoryContext, "native plans", ALLOCSET_SMALL_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(scratch);
    for (int64 round = 0; is_in_the_way() && can_wait_for(other); ++round) {
        // An idle connection gets one round to answer, however short the timeout.
        if (round > 0 && LockTimeout > 0 &&
            TimestampDifferenceExceeds(start, GetCurrentTimestamp(), LockTimeout))
            ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
                    errmsg("could not bind a sequence within lock_timeout"),
                    errdetail("Process %d has a statement or a cursor that may call nextval() "
                              "natively. A database's first binding waits for those.",
                              pid),
                    errhint("Try again once that statement or cursor has ended."));
        sleep_on_latch(poll_interval, WaitFor::old_snapshot);
        MemoryContextReset(scratch);

        // It may have read the last announcement in the middle of a statement.
        announce_now();
        wake(pid);
    }
    MemoryContextSwitchTo(caller);
    MemoryContextDelete(scratch);
}

// Connections cannot serve a call until they see the extension. If this transaction has created it,
// they must drop their plans once more afterwards. TopTransactionContext is reset after the commit
// has sent its invalidations.
void wake_all_afterwards()
{
    auto *callback = static_cast<MemoryContextCallback *>(
        MemoryContextAllocZero(TopTransactionContext, sizeof(MemoryContextCallback)));
    callback->func = [](void *) {
        for_each_flagged_process([](const PGPROC &other) { wake(other.pid); });
    };
    MemoryContextRegisterResetCallback(TopTransactionContext, callback);
}

} // namespace

bool serves_calls(Effect effect)
{
    if (!is_preloaded)
        return false;

    bool result = must_serve();
    if (!result && effect == Effect::writes && (own_flags & draws_natively) == 0) {
        if (static bool is_registered; !std::exchange(is_registered, true))
            on_shmem_exit([](int, Datum) { set_own_flag(draws_natively, false); }, 0);

        // A binder that has missed the flag has announced itself by now. What this connection hears
        // here may clear the flag, and then it must begin again.
        do {
            set_own_flag(draws_natively, true);
            AcceptInvalidationMessages();
            result = must_serve();
        } while (!result && (own_flags & draws_natively) == 0);
        set_own_flag(draws_natively, !result);
    }

    if (!result && std::exchange(has_served_plans, false))
        ResetPlanCache();
    (result ? has_served_plans : has_native_plans) = true;
    return result;
}

void note_function_call()
{
    if (is_preloaded && !has_served_plans && IsTransactionState())
        set_own_flag(calls_functions, true);
}

void expect_binding()
{
    if (is_binding_transaction())
        return;
    passed_over = 0;
    binding_transaction = local_transaction_id();
    if (std::exchange(has_native_plans, false))
        ResetPlanCache();
}

// A later binder waits too, for a statement that the first has passed over.
void wait_for_native_plans()
{
    expect_binding();
    const LOCKTAG tag = binders_lock();
    LockAcquire(&tag, AccessShareLock, false, false);
    if (!has_bound_sequences()) {
        announce_now();
        for_each_flagged_process([](const PGPROC &other) { wake(other.pid); });
        wake_all_afterwards();
    }
    const TimestampTz start = GetCurrentTimestamp();
    for_each_flagged_process([start](const PGPROC &other) { wait_for(other, start); });
}

void require_no_native_plans()
{
    if (passed_over != 0)
        ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
                errmsg("cannot make the database's first binding in this transaction"),
                errdetail("Process %d waits for a lock that a binding transaction holds, in a "
                          "statement that would fail if it then called nextval().",
                          passed_over),
                errhint("Commit the other changes first, and bind in a transaction of its own."));
}

bool is_binding_transaction()
{
    return binding_transaction == local_transaction_id();
}

void announce_binding()
{
    CacheInvalidateRelcacheByRelid(SecLabelRelationId);
}

void watch_for_first_binding()
{
    next_shmem_startup = std::exchange(shmem_startup_hook, attach_flags);
    watch_relations(hear_announcement);
    RegisterXactCallback(end_transaction, nullptr);
}

} // namespace snowflake
