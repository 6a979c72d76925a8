// snowflake_widen_online() and snowflake_widen_cancel(). README.md tells the whole way.

#include "pg/function.h"
#include "pg/spi.h"
#include "pg/transaction.h"
#include "tools/online/locks.h"
#include "tools/online/phases.h"

namespace snowflake
{
namespace
{

constexpr Millis cancel_lock_timeout{1000};
constexpr Millis dump_poll_interval{100};

// A call that was just cancelled may not have let go yet.
constexpr Millis claim_patience{1000};

struct Call {
    const char *tables; // a regclass[] in SQL, by OIDs
    Millis lock_timeout;
    std::optional<int> rows_per_second;
    MemoryContext memory;
    List *claimed;
};

List *oids_of(Datum datum)
{
    ArrayType *array = DatumGetArrayTypeP(datum);
    Datum *values = nullptr;
    bool *nulls = nullptr;
    int count = 0;
    deconstruct_array(array, ARR_ELEMTYPE(array), sizeof(Oid), true, TYPALIGN_INT, &values, &nulls,
                      &count);
    List *oids = NIL;
    for (int index = 0; index < count; ++index) {
        if (nulls[index])
            ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
                    errmsg("a table must not be null"));
        oids = lappend_oid(oids, DatumGetObjectId(values[index]));
    }
    return oids;
}

const char *as_array(const List *relations)
{
    StringInfo oids = makeStringInfo();
    foreach_oid(relid, relations)
        appendStringInfo(oids, "%s%u", oids->len > 0 ? "," : "", relid);
    return psprintf("'{%s}'::oid[]::regclass[]", oids->data);
}

NullableDatum *call_internal(const char *function, const char *arguments)
{
    return static_cast<NullableDatum *>(linitial(
        select_rows(psprintf("SELECT * FROM snowflake_internal.%s(%s)", function, arguments))));
}

Plan plan_for(const Call &call, bool has_locks)
{
    const NullableDatum *row =
        call_internal("online_plan", psprintf("%s, %s", call.tables, has_locks ? "true" : "false"));
    return {oids_of(row[0].value), oids_of(row[1].value), TextDatumGetCString(row[2].value)};
}

bool operator==(const Plan &left, const Plan &right)
{
    return equal(left.locked, right.locked) && equal(left.emptied, right.emptied) &&
           strcmp(left.statements, right.statements) == 0;
}

void add_claim(Call &call, Oid relid, Millis patience = {})
{
    if (list_member_oid(call.claimed, relid))
        return;
    claim(relid, patience);
    MemoryContext caller = MemoryContextSwitchTo(call.memory);
    call.claimed = lappend_oid(call.claimed, relid);
    MemoryContextSwitchTo(caller);
}

// Takes over what earlier calls have left for these tables.
void claim_unfinished(Call &call, bool must_own)
{
    const List *sources = oids_of(call_internal("unfinished_with", call.tables)[0].value);
    foreach_oid(relid, sources) {
        if (object_ownercheck(RelationRelationId, relid, GetUserId()))
            add_claim(call, relid, claim_patience);
        else if (must_own)
            aclcheck_error(ACLCHECK_NOT_OWNER, get_relkind_objtype(get_rel_relkind(relid)),
                           shown_name(relid));
    }
}

Oid toast_of(Oid relid)
{
    return GetSysCacheOid1(RELOID, Anum_pg_class_reltoastrelid, ObjectIdGetDatum(relid));
}

// A vacuum can hold any of these by itself. It is better waited for while the tables are free.
List *with_hidden_parts(const List *relations)
{
    List *all = list_copy(relations);
    foreach_oid(relid, relations) {
        const Copy copy = find_copy(relid).value_or(Copy{});
        for (const Oid part : {toast_of(relid), copy.rows, toast_of(copy.rows), copy.map, copy.log})
            if (OidIsValid(part))
                all = lappend_oid(all, part);
    }
    return all;
}

// pg_dump takes its snapshot before its locks. After a swap between the two, it would ask for the
// definitions of indexes and views that are gone.
bool is_dump_running()
{
    pgstat_clear_snapshot();
    for (int index = 1; index <= pgstat_fetch_stat_numbackends(); ++index)
        if (const PgBackendStatus &other = activity_at(index);
            other.st_databaseid == MyDatabaseId && other.st_procpid != MyProcPid &&
            strcmp(other.st_appname, "pg_dump") == 0)
            return true;
    return false;
}

void wait_for_dumps()
{
    for (bool is_first = true; is_dump_running(); is_first = false) {
        if (is_first)
            ereport(NOTICE, errmsg("waiting for pg_dump to end"));
        sleep_on_latch(dump_poll_interval, WaitFor::widening);
    }
}

void report_failed_try(int tries, Millis timeout)
{
    ereport(NOTICE, errmsg("could not get the locks within %lld ms, and will try again",
                           static_cast<long long>(timeout.count())));
    pause_after_tries(tries, timeout);
}

// One try for the locks, and under them for the swap. The result is in the present memory context.
// The blockers are looked for beforehand, so that the application does not wait for that.
std::optional<Attempt> try_swap(Call &call, const List *rehearsed)
{
    MemoryContext round = CurrentMemoryContext;
    Plan plan{};
    List *locked = NIL;
    in_snapshot([&] {
        MemoryContextSwitchTo(round);
        plan = plan_for(call, false);
        claim_unfinished(call, false);
        locked = with_hidden_parts(plan.locked);
    });
    in_transaction([&] {
        wait_for_dumps();
        wait_for_users(locked, AccessExclusiveLock);
    });

    Attempt attempt{};
    const auto under_locks = [&] {
        if (!(plan_for(call, true) == plan))
            return false;
        foreach_oid(relid, plan.emptied) // another call may have begun meanwhile
            if (OidIsValid(find_log(relid)))
                add_claim(call, relid);

        attempt = attempt_swap(plan, rehearsed);
        if (attempt.is_swapped)
            return !is_dump_running();
        foreach_ptr(Target, target, attempt.targets)
            if (target->shape != nullptr)
                add_claim(call, target->relid);
        begin_copies(attempt.targets, linitial_oid(call.claimed));
        return true;
    };
    bool is_done = false;
    in_snapshot([&] {
        MemoryContextSwitchTo(round);
        is_done = try_with_locks(locked, call.lock_timeout, under_locks);
    });
    return is_done ? std::optional{attempt} : std::nullopt;
}

// Returns the targets of the swap.
const List *widen(Call &call)
{
    const List *rehearsed = NIL;
    MemoryContext rehearsal = nullptr;
    for (int tries = 0;;) {
        MemoryContext round = AllocSetContextCreate(call.memory, "one try", ALLOCSET_DEFAULT_SIZES);
        MemoryContextSwitchTo(round);
        const std::optional<Attempt> attempt = try_swap(call, rehearsed);
        MemoryContextSwitchTo(call.memory);
        if (!attempt) {
            MemoryContextDelete(round);
            report_failed_try(++tries, call.lock_timeout);
            continue;
        }
        if (attempt->is_swapped)
            return attempt->targets;

        if (rehearsal != nullptr)
            MemoryContextDelete(rehearsal);
        rehearsal = round;
        rehearsed = attempt->targets;
        tries = 0;
        settle_copies(rehearsed, call.rows_per_second);
    }
}

// Analyzing a partitioned table takes in its partitions.
void analyze(const List *targets)
{
    List *tables = NIL;
    in_snapshot([&, caller = CurrentMemoryContext] {
        MemoryContextSwitchTo(caller);
        foreach_ptr(Target, target, targets) {
            if (target->shape == nullptr)
                continue;
            const Oid relid = target->shape->form.oid;
            const List *ancestors = get_partition_ancestors(relid);
            tables = list_append_unique_oid(
                tables,
                get_rel_relispartition(relid) && ancestors != NIL ? llast_oid(ancestors) : relid);
        }
    });
    foreach_oid(relid, tables)
        in_snapshot([&] {
            LockRelationOid(relid, ShareUpdateExclusiveLock);
            if (get_rel_name(relid) != nullptr)
                run_command(psprintf("ANALYZE %s", stable_name(relid)));
        });
}

// Drops the copies that the call still has, one at a time, and lets go of its claims.
void clean_up(const Call &call)
{
    foreach_oid(relid, call.claimed) {
        const auto drop = [&] {
            if (const std::optional<Copy> copy = find_copy(relid))
                drop_relation(copy->rows);
            return true;
        };
        for (int tries = 1;; ++tries) {
            bool is_gone = false;
            in_transaction([&] {
                is_gone = !OidIsValid(find_log(relid));
                if (is_gone)
                    return;
                const List *locked = with_hidden_parts(lappend_oid(NIL, relid));
                wait_for_users(locked, AccessExclusiveLock);
                PushActiveSnapshot(GetTransactionSnapshot());
                is_gone = try_with_locks(locked, call.lock_timeout, drop);
                PopActiveSnapshot();
            });
            if (is_gone)
                break;
            report_failed_try(tries, call.lock_timeout);
        }
        release_claim(relid);
    }
}

// Ends the caller's transaction, whose snapshot and isolation level would be in the way.
Call begin_call(FunctionCallInfo fcinfo, const char *name)
{
    const char *tables = as_array(oids_of(required_argument(fcinfo, 0, "tables")));
    require_writable(name);
    if (!may_commit(fcinfo))
        ereport(ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
                errmsg("%s cannot run inside a transaction block", name),
                errdetail("It commits as it goes."),
                errhint("Send the CALL by itself, with autocommit on. In a migration, turn off the "
                        "transaction around it."));
    SPI_connect_ext(SPI_OPT_NONATOMIC);
    SPI_commit();
    return {tables, cancel_lock_timeout, std::nullopt, CurrentMemoryContext, NIL};
}

Millis lock_timeout_argument(FunctionCallInfo fcinfo)
{
    const double seconds = DatumGetFloat8(DirectFunctionCall2(
        interval_part, CStringGetTextDatum("epoch"), required_argument(fcinfo, 1, "lock_timeout")));
    if (seconds < 0.001 || seconds > SECS_PER_DAY)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("lock_timeout must be between 1 millisecond and 1 day"));
    return Millis{std::llround(seconds * 1000)};
}

std::optional<int> rate_argument(FunctionCallInfo fcinfo)
{
    if (PG_ARGISNULL(2))
        return std::nullopt;
    if (PG_GETARG_INT32(2) < 1)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("rows_per_second must be at least 1"),
                errhint("Leave it out to copy at full speed."));
    return PG_GETARG_INT32(2);
}

void say_how_to_go_on(void *call)
{
    if (static_cast<Call *>(call)->claimed != NIL && geterrcode() != ERRCODE_SUCCESSFUL_COMPLETION)
        errcontext("online widening; the same call goes on with it, and snowflake_widen_cancel() "
                   "removes it");
}

} // namespace

SQL_FUNCTION(widen_online)
{
    const Millis lock_timeout = lock_timeout_argument(fcinfo);
    const std::optional<int> rows_per_second = rate_argument(fcinfo);
    Call call = begin_call(fcinfo, "snowflake_widen_online()");
    call.lock_timeout = lock_timeout;
    call.rows_per_second = rows_per_second;

    ErrorContextCallback context{error_context_stack, say_how_to_go_on, &call};
    error_context_stack = &context;
    const List *targets = widen(call);
    error_context_stack = context.previous;

    analyze(targets);
    clean_up(call);
    SPI_finish();
    PG_RETURN_VOID();
}

SQL_FUNCTION(widen_cancel)
{
    Call call = begin_call(fcinfo, "snowflake_widen_cancel()");
    in_snapshot([&] { claim_unfinished(call, true); });
    if (call.claimed == NIL)
        ereport(NOTICE, errmsg("these tables have no unfinished widening"));
    clean_up(call);
    SPI_finish();
    PG_RETURN_VOID();
}

} // namespace snowflake
