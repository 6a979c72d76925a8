// snowflake_widen_online() and snowflake_widen_cancel(). README.md tells the whole way.

#include "pg/catalog.h"
#include "pg/function.h"
#include "pg/spi.h"
#include "pg/transaction.h"
#include "pg/wait.h"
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
    const char *tables; // sorted, as an oid[] in text
    Millis lock_timeout;
    std::optional<int> rows_per_second;
    MemoryContext memory;
    List *claimed; // the relations whose copies are this call's
    bool has_copies;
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

const char *array_text(List *relations)
{
    list_sort(relations, list_oid_cmp);
    list_deduplicate_oid(relations);
    StringInfo oids = makeStringInfo();
    foreach_oid(relid, relations)
        appendStringInfo(oids, "%s%u", oids->len > 0 ? "," : "", relid);
    return psprintf("{%s}", oids->data);
}

// The row of an internal function whose first argument is the call's.
NullableDatum *ask(const Call &call, const char *function, const char *more_arguments = "")
{
    return static_cast<NullableDatum *>(linitial(
        select_rows(psprintf("SELECT * FROM snowflake_internal.%s('%s'::oid[]::regclass[]%s)",
                             function, call.tables, more_arguments))));
}

Plan plan_for(const Call &call, bool has_locks)
{
    const NullableDatum *row = ask(call, "online_plan", has_locks ? ", true" : ", false");
    return {oids_of(row[0].value), oids_of(row[1].value), TextDatumGetCString(row[2].value)};
}

bool operator==(const Plan &left, const Plan &right)
{
    return equal(left.locked, right.locked) && equal(left.emptied, right.emptied) &&
           strcmp(left.statements, right.statements) == 0;
}

// A copy can outlive its partition.
bool is_owner(Oid relid)
{
    const Oid owner = relation_owner(relid);
    return has_privs_of_role(GetUserId(),
                             OidIsValid(owner) ? owner : relation_owner(find_log(relid)));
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

// Takes over the copies that earlier calls have made of some relations.
void claim_copies(Call &call, const List *relations, Millis patience)
{
    foreach_oid(relid, relations)
        if (OidIsValid(find_log(relid)) && is_owner(relid)) {
            add_claim(call, relid, patience);
            call.has_copies = true;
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

// One try for the locks, and under them for the swap. The result is in the present memory context.
// It plans beforehand too, to know the locks, and so that a blocker makes nobody wait.
std::optional<Attempt> try_swap(Call &call, const List *rehearsed)
{
    MemoryContext round = CurrentMemoryContext;
    Plan plan{};
    List *locked = NIL;
    in_snapshot([&] {
        MemoryContextSwitchTo(round);
        plan = plan_for(call, false);
        claim_copies(call, plan.emptied, claim_patience);
        locked = with_hidden_parts(plan.locked);
    });
    if (strcmp(plan.statements, "{}") == 0) {
        ereport(NOTICE, errmsg("there is nothing to widen"));
        return Attempt{true, NIL};
    }
    in_transaction([&] {
        wait_for_dumps();
        wait_for_users(locked, AccessExclusiveLock);
    });

    Attempt attempt{};
    const auto under_locks = [&] {
        if (!(plan_for(call, true) == plan))
            return false;
        claim_copies(call, plan.emptied, Millis{0}); // another call may have begun meanwhile

        attempt = attempt_swap(plan, rehearsed);
        if (attempt.is_swapped)
            return !is_dump_running();
        foreach_ptr(Target, target, attempt.targets)
            if (target->shape != nullptr)
                add_claim(call, target->relid);
        begin_copies(attempt.targets, call.tables);
        return true;
    };
    bool is_done = false;
    in_transaction([&] {
        MemoryContextSwitchTo(round);
        is_done = try_with_locks(locked, call.lock_timeout, under_locks);
    });
    if (is_done && attempt.is_swapped)
        ereport(NOTICE, errmsg("the keys are bigint"));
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
            pause_after_tries(++tries, call.lock_timeout);
            continue;
        }
        if (attempt->is_swapped)
            return attempt->targets;
        call.has_copies = true;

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
            const List *above =
                target->shape->form.relispartition ? get_partition_ancestors(relid) : NIL;
            tables = list_append_unique_oid(tables, above != NIL ? llast_oid(above) : relid);
        }
    });
    foreach_oid(relid, tables)
        in_snapshot(relid, ShareUpdateExclusiveLock, [&] {
            if (get_rel_name(relid) != nullptr)
                run_command(psprintf("ANALYZE %s", stable_name(relid)));
        });
}

void remove_copy(Oid relid, Millis lock_timeout)
{
    const auto drop = [&] {
        if (const std::optional<Copy> copy = find_copy(relid))
            drop_relation(copy->rows);
        return true;
    };
    for (int tries = 1;; ++tries) {
        bool is_gone = false;
        in_transaction([&] {
            const List *locked = with_hidden_parts(lappend_oid(NIL, relid));
            wait_for_users(locked, AccessExclusiveLock);
            is_gone = try_with_locks(locked, lock_timeout, drop);
        });
        if (is_gone)
            return;
        pause_after_tries(tries, lock_timeout);
    }
}

// Removes the copies that an internal function lists, one at a time.
int remove_copies(Call &call, const char *function)
{
    List *sources = NIL;
    in_snapshot([&] {
        MemoryContextSwitchTo(call.memory);
        sources = oids_of(ask(call, function)->value);
        foreach_oid(relid, sources)
            if (!is_owner(relid))
                aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_TABLE, shown_name(relid));
        claim_copies(call, sources, claim_patience);
    });
    foreach_oid(relid, sources)
        remove_copy(relid, call.lock_timeout);
    return list_length(sources);
}

// Ends the caller's transaction, whose snapshot and isolation level would be in the way.
Call begin_call(FunctionCallInfo fcinfo, const char *name)
{
    const char *tables = array_text(oids_of(required_argument(fcinfo, 0, "tables")));
    require_writable(name);
    if (!may_commit(fcinfo))
        ereport(ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
                errmsg("%s cannot run inside a transaction block", name),
                errdetail("It commits as it goes."),
                errhint("Send the CALL by itself, with autocommit on. In a migration, turn off the "
                        "transaction around it."));
    SPI_connect_ext(SPI_OPT_NONATOMIC);
    SPI_commit();
    return {tables, cancel_lock_timeout, std::nullopt, CurrentMemoryContext, NIL, false};
}

void end_call(const Call &call)
{
    foreach_oid(relid, call.claimed)
        release_claim(relid);
    SPI_finish();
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
    if (static_cast<Call *>(call)->has_copies && geterrcode() != ERRCODE_SUCCESSFUL_COMPLETION)
        errcontext(
            "online widening, which the same call resumes and snowflake_widen_cancel() removes");
}

void widen_and_tidy(Call &call)
{
    ErrorContextCallback context{error_context_stack, say_how_to_go_on, &call};
    error_context_stack = &context;
    const List *targets = widen(call);
    error_context_stack = context.previous;

    analyze(targets);
    remove_copies(call, "copies_of_call"); // of tables that DDL has taken out of the plan
}

} // namespace

SQL_FUNCTION(widen_online)
{
    const Millis lock_timeout = lock_timeout_argument(fcinfo);
    const std::optional<int> rows_per_second = rate_argument(fcinfo);
    Call call = begin_call(fcinfo, "snowflake_widen_online()");
    call.lock_timeout = lock_timeout;
    call.rows_per_second = rows_per_second;
    widen_and_tidy(call);
    end_call(call);
    PG_RETURN_VOID();
}

SQL_FUNCTION(widen_cancel)
{
    Call call = begin_call(fcinfo, "snowflake_widen_cancel()");
    if (remove_copies(call, "copies_about") == 0)
        ereport(NOTICE, errmsg("these tables have no unfinished widening"));
    end_call(call);
    PG_RETURN_VOID();
}

} // namespace snowflake
