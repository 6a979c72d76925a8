#include "bind/key_guard.h"

#include "bind/blockers.h"
#include "pg/spi.h"
#include "pg/transaction_table.h"
#include "sequence/keys/catalogs.h"
#include "sequence/keys/columns.h"
#include "sequence/keys/failures.h"
#include "sequence/keys/walk.h"
#include "sequence/label.h"
#include "snowflake/position.h"

namespace snowflake
{
namespace
{

constexpr int most_failures = 10;

// The sequences of which this transaction has removed a certain failure. One failure can hide
// others, as a narrow type hides a check, and a tool may drop an object only to create it again. So
// what turns up later in the transaction may have been there before, and gets only a warning.
struct Repair {
    Oid key;
};
TransactionTable<Repair> repairs;

std::optional<IdRange> ids_of(Oid sequence)
{
    const Binding binding = binding_of(sequence);
    if (binding.kind != Binding::snowflake)
        return std::nullopt;
    return coming_ids(binding.layout);
}

Oid parent_of(Oid table)
{
    return get_rel_relispartition(table) ? get_partition_parent(table, true) : InvalidOid;
}

// Orders KeyFailures. A failure stays the same one if its column's type goes from too narrow to
// less so.
int compare(const ListCell *a, const ListCell *b)
{
    const auto *left = static_cast<KeyFailure *>(lfirst(a));
    const auto *right = static_cast<KeyFailure *>(lfirst(b));
    if (const int order = strcmp(left->object, right->object); order != 0)
        return order;
    return left->kind != right->kind ? left->kind - right->kind
                                     : int{left->is_certain} - int{right->is_certain};
}

// The failures that are not among `others`, each once. Both lists are sorted by compare().
List *failures_except(const List *failures, const List *others)
{
    List *rest = NIL;
    int other = 0;
    for (int index = 0; index < list_length(failures); ++index) {
        const ListCell *failure = list_nth_cell(failures, index);
        while (other < list_length(others) && compare(list_nth_cell(others, other), failure) < 0)
            ++other;
        if ((other == list_length(others) || compare(list_nth_cell(others, other), failure) > 0) &&
            (rest == NIL || compare(list_last_cell(rest), failure) != 0))
            rest = lappend(rest, lfirst(failure));
    }
    return rest;
}

bool has_the_like(const List *failures, const KeyFailure &wanted)
{
    foreach_ptr(const KeyFailure, failure, failures) {
        if (failure->sequence == wanted.sequence && failure->kind == wanted.kind &&
            failure->is_certain == wanted.is_certain)
            return true;
    }
    return false;
}

List *tables_referencing_parents(const List *tables)
{
    List *referencing = NIL;
    foreach_oid(table, tables) {
        const Oid parent = parent_of(table);
        if (!OidIsValid(parent))
            continue;
        for_each_attribute(parent, [&](const FormData_pg_attribute &column) {
            foreach_ptr(const NextColumn, next, next_columns(parent, column.attnum)) {
                if (next->link == NextColumn::references && next->table != parent)
                    referencing = lappend_oid(referencing, next->table);
            }
        });
    }
    return referencing;
}

const char *describe(const List *failures)
{
    StringInfo text = makeStringInfo();
    for (int index = 0; index < std::min(list_length(failures), most_failures); ++index) {
        const auto *failure = static_cast<KeyFailure *>(list_nth(failures, index));
        appendStringInfo(text, "%s%s %s", index > 0 ? "\n" : "", failure->problem, failure->remedy);
    }
    if (list_length(failures) > most_failures)
        appendStringInfo(text, "\nThere are %d more.", list_length(failures) - most_failures);
    return text->data;
}

Oid first_sequence(const List *failures)
{
    return static_cast<KeyFailure *>(linitial(failures))->sequence;
}

[[noreturn]] void refuse(Oid sequence, const char *detail, const char *cure)
{
    const char *name = shown_name(sequence);
    ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("statement would break sequence %s, which is bound to give Snowflake IDs", name),
            errdetail("%s", detail),
            errhint("%s, or first call snowflake_unbind(%s).", cure, quote_literal_cstr(name)));
}

// How a table is partitioned by a bound key. If it is not, there is no sequence.
struct Division {
    Oid sequence = InvalidOid;
    KeyValue key{};

    static Division of(Oid table)
    {
        Division found;
        for_each_attribute(table, [&](const FormData_pg_attribute &column) {
            ColumnLimits limits(0, {});
            const PartitionBy by =
                PartitionBy::of({table, column.attnum, {KeyValue::number, 1}, {}}, limits);
            if (by.key.kind == KeyValue::number && by.strategy != PARTITION_STRATEGY_HASH)
                found = {sequence_behind(table, column.attnum), by.key};
        });
        return found;
    }

    // The ID below which the rows of a partition lie.
    Real end_of(Oid partition) const
    {
        const PartitionBoundSpec *bound = bound_of(partition);
        if (bound == nullptr || bound->is_default)
            return unlimited;
        const bool is_range = bound->upperdatums != NIL;
        Real end = -unlimited;
        foreach_ptr(
            Node, datum,
            is_range ? lappend(NIL, linitial_node(PartitionRangeDatum, bound->upperdatums)->value)
                     : bound->listdatums) {
            const KeyValue value =
                datum != nullptr ? ColumnLimits(0, {}).read_expression(datum, 0, {}) : KeyValue{};
            if (value.kind != KeyValue::constant)
                return unlimited;
            const Real last = value.offset - (is_range ? 1 : 0);
            end = std::max(end, key.between(last, last).last + 1);
        }
        return end;
    }
};

const KeyFailure *missing_partition(Oid parent)
{
    foreach_ptr(const KeyFailure, failure, key_failures_from(lappend_oid(NIL, parent), ids_of)) {
        if (failure->kind == KeyFailure::no_partition && failure->is_certain)
            return failure;
    }
    return nullptr;
}

// A partition that ends far below the next ID is taken to be for native values. Any other may be
// one of the past periods of a table that is still being set up. A period ends with a tick.
bool is_for_native_values(Real end, const Layout &layout)
{
    const Real next = highest_possible_id(layout);
    if (end < next / 1000 || end >= next / 16)
        return end < next / 1000;
    const auto id = static_cast<int64>(end);
    return layout.decode(id).tick == layout.decode(id - 1).tick;
}

} // namespace

Oid sequence_behind(Oid table, AttrNumber number)
{
    NextColumn itself{table, number, NextColumn::inherits};
    foreach_ptr(const NextColumn, column, lcons(&itself, previous_columns(table, number))) {
        foreach_oid(sequence, column_sequences(column->table, column->number)) {
            if (binding_of(sequence).kind == Binding::snowflake)
                return sequence;
        }
    }
    return InvalidOid;
}

List *failures_in(const List *tables)
{
    List *failures = key_failures_from(tables, ids_of);
    list_sort(failures, compare);
    return failures;
}

void refuse_new_failures(const Change &change, Doubts doubts)
{
    const List *after = failures_in(change.tables);
    foreach_ptr(const KeyFailure, gone, failures_except(change.failures_before, after)) {
        if (gone->is_certain)
            repairs.put({gone->sequence});
    }
    const List *added = failures_except(after, change.failures_before);
    if (added == NIL)
        return;

    // A new partition takes over its parent's references, and a copy its original's definition.
    added = failures_except(added, failures_in(tables_referencing_parents(change.added_tables)));
    const List *in_originals = failures_in(change.originals);
    List *certain = NIL;
    List *doubtful = NIL;
    foreach_ptr(KeyFailure, failure, added) {
        if (has_the_like(in_originals, *failure))
            continue;
        List *&list =
            failure->is_certain && repairs.find(failure->sequence) == nullptr ? certain : doubtful;
        list = lappend(list, failure);
    }

    if (certain != NIL)
        refuse(first_sequence(certain), describe(certain), "Make that change in the statement");
    if (doubtful != NIL && doubts == Doubts::warn)
        warn_of_misfit(first_sequence(doubtful), describe(doubtful));
}

void refuse_native_range(Oid table)
{
    const Oid parent = parent_of(table);
    const Division division = Division::of(parent);
    if (!OidIsValid(division.sequence) ||
        !is_for_native_values(division.end_of(table), binding_of(division.sequence).layout))
        return;
    if (const KeyFailure *failure = missing_partition(parent))
        refuse(failure->sequence, failure->problem,
               "Add that partition before this one, as snowflake_partition() does");
}

List *parents_at_risk(const List *tables)
{
    List *parents = NIL;
    foreach_oid(table, tables) {
        const Oid parent = parent_of(table);
        const Division division = Division::of(parent);
        if (OidIsValid(division.sequence) && !list_member_oid(parents, parent) &&
            division.end_of(table) > highest_possible_id(binding_of(division.sequence).layout) &&
            missing_partition(parent) == nullptr)
            parents = lappend_oid(parents, parent);
    }
    return parents;
}

// key_failures() takes a table with no partitions for one that is still being set up.
void warn_of_lost_partition(Oid parent)
{
    const Oid sequence = Division::of(parent).sequence;
    if (OidIsValid(sequence) &&
        (missing_partition(parent) != nullptr ||
         (!get_rel_relispartition(parent) && find_inheritance_children(parent, NoLock) == NIL)))
        ereport(WARNING,
                errmsg("table %s has no partition left for the next ID of sequence %s",
                       shown_name(parent), shown_name(sequence)),
                errhint("Inserts fail until you add one, as snowflake_partition() does."));
}

void refuse_lower_maximum(const AlterSeqStmt &statement)
{
    const Oid relid = RangeVarGetRelid(statement.sequence, NoLock, true);
    HeapTuple row = SearchSysCacheCopy1(SEQRELID, ObjectIdGetDatum(relid));
    const Binding binding = row != nullptr ? binding_of(relid) : Binding{};
    if (binding.kind != Binding::snowflake ||
        !object_ownercheck(RelationRelationId, relid, GetUserId()))
        return;

    const int64 old_maximum = reinterpret_cast<Form_pg_sequence>(GETSTRUCT(row))->seqmax;
    int64 maximum = old_maximum;
    bool restarts = false;
    foreach_ptr(DefElem, option, statement.options) {
        const std::string_view name = option->defname;
        const Oid type =
            name == "as" ? typenameTypeId(nullptr, defGetTypeName(option)) : InvalidOid;
        if (type == INT2OID || type == INT4OID)
            refuse(relid, psprintf("Type %s is too narrow for the layout.", format_type_be(type)),
                   "Keep bigint");
        if (name == "maxvalue" && option->arg != nullptr)
            maximum = defGetInt64(option);
        restarts |= name == "restart";
    }

    if (maximum >= old_maximum)
        return;
    if (maximum < binding.layout.max_id())
        refuse(relid,
               psprintf("IDs of layout \"%s\" go up to " INT64_FORMAT ".",
                        layout_name(binding.layout).data(), binding.layout.max_id()),
               "Keep MAXVALUE at least that high");
    if (!restarts)
        refuse(relid, "It is kept at its MAXVALUE, so that native nextval() fails.",
               "Add RESTART, which moves no ID back");
}

} // namespace snowflake
