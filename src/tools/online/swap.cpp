#include "tools/online/swap.h"

#include "pg/spi.h"
#include "pg/transaction.h"
#include "tools/online/files.h"

namespace snowflake
{
namespace
{

// A target during one attempt.
struct Subject {
    Target *target;
    FormData_pg_class before;
    Oid relid; // after the plan, which makes a materialized view anew
    std::optional<Copy> copy;
    bool is_ready;
    bool is_late; // it has no ready copy, and may be rewritten
    Emptied *emptied;
    List *statistics;
    JudgedFunctions functions; // before the plan
};

const Target *find_target(const List *targets, Oid relid)
{
    if (targets == NIL)
        return nullptr;
    const ListCell *begin = list_head(targets), *end = begin + list_length(targets);
    const auto target_in = [](const ListCell &cell) {
        return static_cast<Target *>(lfirst(&cell));
    };
    const ListCell *found = std::partition_point(
        begin, end, [&](const ListCell &cell) { return target_in(cell)->relid < relid; });
    return found != end && target_in(*found)->relid == relid ? target_in(*found) : nullptr;
}

bool has_no_blocks(Oid relid)
{
    Relation relation = table_open(relid, AccessExclusiveLock);
    const bool is_empty = RelationGetNumberOfBlocks(relation) == 0;
    table_close(relation, NoLock);
    return is_empty;
}

Subject *subject_for(Oid relid, const List *rehearsed)
{
    const Target *known = find_target(rehearsed, relid);
    Relation relation = table_open(relid, NoLock);
    auto *subject = new (palloc(sizeof(Subject))) Subject{};
    subject->target = new (palloc(sizeof(Target))) Target{};
    subject->target->relid = subject->relid = relid;
    subject->target->restarts = known != nullptr ? known->restarts : 0;
    subject->before = *relation->rd_rel;
    subject->functions = judged_functions(relation);
    subject->copy = find_copy(relid);
    subject->is_ready = known != nullptr && known->is_settled && subject->copy &&
                        is_intact(*subject->copy, relation) && has_no_blocks(subject->copy->log);
    subject->is_late = !subject->is_ready && (known == nullptr || known->shape != nullptr);
    table_close(relation, NoLock);
    return subject;
}

// ALTER TABLE drops a widened column's statistics. Until ANALYZE has run, the planner would take a
// key to have 200 values, and give a lookup the plan of a report.
List *key_statistics(Relation relation)
{
    List *rows = NIL;
    for (int attnum = 1; attnum <= relation->rd_att->natts; ++attnum)
        if (HeapTuple row = SearchSysCacheCopy3(STATRELATTINH, ObjectIdGetDatum(relation->rd_id),
                                                Int16GetDatum(attnum), BoolGetDatum(false));
            row != nullptr && TupleDescAttr(relation->rd_att, attnum - 1)->attbyval)
            rows = lappend(rows, row);
    return rows;
}

// Only the shares of nulls and of distinct values come back. The other figures have the old type.
void restore_statistics(Oid relid, const List *rows)
{
    Relation catalog = table_open(StatisticRelationId, RowExclusiveLock);
    foreach_ptr(HeapTupleData, row, rows) {
        const AttrNumber attnum = reinterpret_cast<Form_pg_statistic>(GETSTRUCT(row))->staattnum;
        if (!OidIsValid(get_atttype(relid, attnum)) ||
            SearchSysCacheExists3(STATRELATTINH, ObjectIdGetDatum(relid), Int16GetDatum(attnum),
                                  BoolGetDatum(false)))
            continue;
        std::array<Datum, Natts_pg_statistic> values{};
        std::array<bool, Natts_pg_statistic> nulls{};
        heap_deform_tuple(row, catalog->rd_att, values.data(), nulls.data());
        std::fill(values.begin() + Anum_pg_statistic_stakind1 - 1, values.end(), Datum{0});
        std::fill(nulls.begin() + Anum_pg_statistic_stanumbers1 - 1, nulls.end(), true);
        CatalogTupleInsert(catalog, heap_form_tuple(catalog->rd_att, values.data(), nulls.data()));
    }
    table_close(catalog, RowExclusiveLock);
}

// A small materialized view is left to the plan, which keeps its rows.
void empty(Subject &subject, bool rewrites_late)
{
    const bool is_view = subject.before.relkind == RELKIND_MATVIEW;
    const bool keeps_rows = subject.is_late && rewrites_late;
    if (is_view && subject.copy)
        detach_copy(*subject.copy);
    if (is_view && keeps_rows)
        return;
    Relation relation = table_open(subject.relid, NoLock);
    subject.statistics = is_view ? NIL : key_statistics(relation);
    subject.emptied = empty_files(relation, keeps_rows);
    table_close(relation, NoLock);
}

[[noreturn]] void refuse_write_to(Oid relid)
{
    ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("cannot widen the keys online"),
            errdetail("The widening's DDL makes something write to %s, as an event trigger may.",
                      shown_name(relid)),
            errhint("Disable that event trigger for now, or call snowflake_widen()."));
}

ExecutorStart_hook_type next_executor_start;
const List *emptied_now;

// An update would find no rows, and so be lost without a trace.
void refuse_writes(QueryDesc *query, int flags)
{
    if (emptied_now != NIL)
        foreach_ptr(RangeTblEntry, table, query->plannedstmt->rtable)
            if (table->rellockmode == RowExclusiveLock &&
                list_member_oid(emptied_now, table->relid))
                refuse_write_to(table->relid);
    next_executor_start(query, flags);
}

// Only a connection that has widened online has the hook.
void run_statements(const Plan &plan)
{
    if (next_executor_start == nullptr) {
        next_executor_start =
            ExecutorStart_hook != nullptr ? ExecutorStart_hook : standard_ExecutorStart;
        ExecutorStart_hook = refuse_writes;
    }
    set_config_option("client_min_messages", "warning", PGC_USERSET, PGC_S_SESSION,
                      GUC_ACTION_LOCAL, true, 0, false);
    emptied_now = plan.emptied;
    PG_TRY();
    {
        run_command(psprintf("SELECT count(*), snowflake_internal.forget_plans() "
                             "FROM snowflake_internal.run_statements(%s, false)",
                             quote_literal_cstr(plan.statements)));
    }
    PG_FINALLY();
    {
        emptied_now = NIL;
    }
    PG_END_TRY();
    CommandCounterIncrement();
}

// The constraints have judged the narrow rows, which says nothing of another overload's results.
// A rewrite under the locks judges them again, but not for foreign keys or domains.
const char *new_overload(Relation relation, const JudgedFunctions &before)
{
    const JudgedFunctions after = judged_functions(relation);
    const auto first_new = [](const List *now, const List *known) -> const char * {
        const List *added = list_difference_oid(now, known);
        return added == NIL ? nullptr
                            : psprintf("a constraint would have to judge the results of %s",
                                       format_procedure(linitial_oid(added)));
    };
    if (const char *reason = first_new(after.by_others, before.by_others))
        ereport(
            ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("cannot widen the keys online"),
            errdetail("In %s, %s.", shown_name(relation->rd_id), reason),
            errhint(
                "Drop that constraint and make it again afterwards, or call snowflake_widen()."));
    return first_new(after.by_table, before.by_table);
}

// Reads what the plan has made of a subject.
void inspect(Subject &subject)
{
    if (subject.before.relkind == RELKIND_MATVIEW)
        subject.relid =
            get_relname_relid(NameStr(subject.before.relname), subject.before.relnamespace);
    Relation relation = table_open(subject.relid, AccessExclusiveLock);
    if (subject.emptied != nullptr && RelationGetNumberOfBlocks(relation) != 0)
        refuse_write_to(subject.relid); // by COPY, or routed from a parent
    if (subject.emptied == nullptr || is_rewritten(relation, *subject.emptied)) {
        subject.target->shape = shape_of(relation, subject.before.relnatts);
        subject.target->obstacle = new_overload(relation, subject.functions);
    }
    table_close(relation, NoLock);
}

bool has_rows_for(const Subject &subject, bool rewrites_late)
{
    const Shape *shape = subject.target->shape;
    if (shape == nullptr)
        return true;
    if (subject.is_ready)
        return subject.target->obstacle == nullptr && fits(*subject.copy, *shape);
    return subject.is_late && rewrites_late;
}

// A table that is only read may have a copy for another widening, which stays intact.
void fill(const Subject &subject)
{
    const Shape *shape = subject.target->shape;
    if (shape == nullptr)
        put_back(subject.relid, *subject.emptied);
    else if (subject.is_ready)
        swap_in(subject.relid, *shape, *subject.copy);
    else {
        if (subject.copy)
            drop_relation(subject.copy->rows);
        if (subject.emptied != nullptr)
            refill(subject.relid, *subject.emptied);
    }
    restore_statistics(subject.relid, subject.statistics);
}

// The swap will also lock a copy's relations, their types and their indexes. Taking as many locks
// beside the plan's shows before any work is done whether the lock table has room for them.
void rehearse_locks(const Subject &subject)
{
    constexpr int locks_for_a_copy = 14;
    const Shape *shape = subject.target->shape;
    if (shape != nullptr && !subject.copy)
        for (int number = 1; number <= locks_for_a_copy + list_length(shape->indexes); ++number)
            LockDatabaseObject(RelationRelationId, subject.relid, number, AccessShareLock);
}

// Returns false if the caller is to roll it all back.
bool run_plan(const Plan &plan, const List *subjects, bool rewrites_late)
{
    foreach_ptr(Subject, subject, subjects)
        empty(*subject, rewrites_late);
    run_statements(plan);

    bool has_all_rows = true;
    foreach_ptr(Subject, subject, subjects) {
        inspect(*subject);
        has_all_rows = has_all_rows && has_rows_for(*subject, rewrites_late);
    }
    foreach_ptr(Subject, subject, subjects) {
        if (has_all_rows)
            fill(*subject);
        else
            rehearse_locks(*subject);
    }
    return has_all_rows;
}

} // namespace

int64 total_size_of(Oid relid)
{
    return DatumGetInt64(DirectFunctionCall1(pg_total_relation_size, ObjectIdGetDatum(relid)));
}

// The first attempt rewrites nothing, so even a small table is not locked for its size.
Attempt attempt_swap(const Plan &plan, const List *rehearsed)
{
    Attempt attempt{};
    List *subjects = NIL;
    int64 late_bytes = 0;
    foreach_oid(relid, plan.emptied) {
        Subject *subject = subject_for(relid, rehearsed);
        subjects = lappend(subjects, subject);
        attempt.targets = lappend(attempt.targets, subject->target);
        late_bytes += subject->is_late ? total_size_of(relid) : 0;
    }
    const bool rewrites_late = rehearsed != NIL && late_bytes < most_bytes_under_lock;
    in_subtransaction([&] { return attempt.is_swapped = run_plan(plan, subjects, rewrites_late); },
                      [](const ErrorData *) { return false; });

    if (!attempt.is_swapped)
        foreach_ptr(Target, target, attempt.targets)
            if (target->has_copy())
                target->obstacle = obstacle_to_building(*target->shape);
    return attempt;
}

} // namespace snowflake
