#include "sequence/keys/failures.h"

#include "pg/function.h"
#include "pg/spi.h"
#include "sequence/keys/catalogs.h"
#include "sequence/keys/chunks.h"
#include "sequence/keys/walk.h"

namespace snowflake
{
namespace
{

// A step on the way from a sequence to a table.
struct Link {
    Oid table;
    AttrNumber number;
    NextColumn next;
};

const char *column_name(Oid table, AttrNumber number)
{
    const char *name = get_attname(table, number, true);
    return psprintf("%s.%s", shown_name(table), quote_identifier(name != nullptr ? name : "?"));
}

const char *capitalized(const char *text)
{
    return psprintf("%c%s", pg_ascii_toupper(text[0]), text + 1);
}

const char *digits_of(Real count)
{
    return psprintf(INT64_FORMAT, static_cast<int64>(std::clamp<Real>(count, 0, PG_INT64_MAX)));
}

// The comment is that of partition_mark(), in partitions.sql.
bool is_managed(Oid partition)
{
    const char *comment = GetComment(partition, RelationRelationId, 0);
    return comment != nullptr && strcmp(comment, "managed by snowflake_partition()") == 0;
}

// Whether a table that is partitioned by ranges or lists of `key` has a place for an ID. One with
// no partitions is still being set up. A default partition takes any ID, but rows in it would keep
// snowflake_partition() from adding partitions.
bool has_place(Real id, const KeyValue &key, const List *partitions)
{
    bool has_default = false;
    foreach_ptr(const Stop, partition, partitions) {
        const PartitionBoundSpec *bound = bound_of(partition->table);
        if (bound == nullptr || partition->is_detaching)
            continue;
        has_default |= bound->is_default;
        if (bound->lowerdatums != NIL && partition->window.holds(id))
            return true;
        foreach_ptr(Node, listed, bound->listdatums) {
            const KeyValue value = ColumnLimits(0, {}).read_expression(listed, 0, {});
            if (value.kind == KeyValue::constant &&
                key.between(value.offset, value.offset).holds(id))
                return true;
        }
    }
    foreach_ptr(const Stop, partition, has_default ? partitions : NIL) {
        if (is_managed(partition->table))
            return false;
    }
    return has_default || partitions == NIL;
}

// Whether a range ends at a value of a later part of the partition key, with the earlier parts
// fixed, and no partition takes what lies beyond.
bool ends_within(int place, const List *partitions)
{
    List *ends = NIL;
    List *open_ends = NIL;
    foreach_ptr(const Stop, partition, partitions) {
        const PartitionBoundSpec *bound = bound_of(partition->table);
        if (bound == nullptr)
            continue;
        if (bound->is_default)
            return false;
        List *start = list_truncate(list_copy(bound->lowerdatums), place);
        const bool is_finite =
            list_nth_node(PartitionRangeDatum, bound->upperdatums, place)->kind ==
            PARTITION_RANGE_DATUM_VALUE;
        List *&list = is_finite && equal(start, list_truncate(list_copy(bound->upperdatums), place))
                          ? ends
                          : open_ends;
        list = lappend(list, start);
    }
    foreach_ptr(const List, end, ends) {
        if (!list_member(open_ends, end))
            return true;
    }
    return false;
}

class FailureSearch final : public KeyWalk
{
public:
    // The last hundredth of the layout's IDs does not count, or else nextval() + 1 would overflow.
    FailureSearch(Oid sequence, IdRange ids, bool once_widened)
        : KeyWalk(Real{1} * ids.next - 1), sequence_(sequence),
          next_(ids.next), ids_{-unlimited,
                                std::floor(ids.last - (Real{1} * ids.last - ids.next) / 100)},
          once_widened_(once_widened)
    {
    }

    // Makes the walk follow only these Links, and report nothing, until it reaches the table.
    void approach(Oid table, const List *links)
    {
        target_ = table;
        links_ = links;
    }

    // The caller's settings do not change how the failures spell names.
    void start_at(const FedColumn &column)
    {
        CHECK_FOR_INTERRUPTS();
        if (has_parents_default(column))
            return;
        may_draw_ = column.may_draw;
        const int settings_level = NewGUCNestLevel();
        set_config_option("quote_all_identifiers", "off", PGC_USERSET, PGC_S_SESSION,
                          GUC_ACTION_SAVE, true, 0, false);
        walk_from(first_stop(column));
        AtEOXact_GUC(true, settings_level);
    }

    List *failures = NIL;

private:
    Stop first_stop(const FedColumn &column)
    {
        Stop stop{column.table, column.number, {KeyValue::number, 1}, ids_};
        stop.is_on_approach = OidIsValid(target_) && column.table != target_;
        default_limit_ = unlimited;
        const char *name = column_name(stop.table, stop.number);
        if (column.has_segment_default) {
            report(stop, KeyFailure::segment_default, true, psprintf("column %s", name),
                   "has a segment_ function in its default", "Put nextval() there.");
        } else if (column.expression != nullptr) {
            // The cast to the column's type is left to visit().
            ColumnLimits limits = limits_at(stop);
            stop.value = limits.read_default(strip_implicit_coercions(column.expression), sequence_,
                                             stop.value);
            if (!stop.value.varies())
                limits.end_at(position_, true);
            default_limit_ = limits.nearest();
            report_limit(stop, limits, KeyFailure::expression, psprintf("column %s", name),
                         "has a default that", "Give it one that has room for 19 digits.");
        }
        return stop;
    }

    // The walk from the parent then comes here, and knows which IDs the child gets.
    bool has_parents_default(const FedColumn &column) const
    {
        foreach_ptr(const NextColumn, parent, parent_columns(column.table, column.number)) {
            const FedColumn *fed = fed_column(parent->table, parent->number, sequence_);
            if (fed != nullptr && column.expression != nullptr &&
                equal(fed->expression, column.expression))
                return true;
        }
        return false;
    }

    ColumnLimits limits_at(const Stop &stop) const
    {
        const Oid type = once_widened_ ? get_atttype(stop.table, stop.number) : InvalidOid;
        const Oid base = OidIsValid(type) ? getBaseType(type) : InvalidOid;
        return {position_, stop.window,
                KeyJump{base == INT2OID || base == INT4OID, stop.is_reference, may_draw_}};
    }

    void report(const Stop &stop, KeyFailure::Kind kind, bool is_certain, const char *object,
                const char *predicate, const char *remedy)
    {
        if (!stop.is_on_approach)
            failures =
                lappend(failures, new (palloc(sizeof(KeyFailure))) KeyFailure{
                                      kind, is_certain && may_draw_, sequence_, object,
                                      psprintf("%s %s.", capitalized(object), predicate), remedy});
    }

    // `link` goes between the object and the verb.
    void report_limit(const Stop &stop, const ColumnLimits &limits, KeyFailure::Kind kind,
                      const char *object, const char *link, const char *remedy)
    {
        const bool is_check = kind == KeyFailure::check;
        const char *predicate = nullptr;
        if (limits.nearest() == position_)
            predicate = is_check ? "refuses the next ID" : "overflows or cuts off the next ID";
        else if (limits.nearest() < unlimited)
            predicate = psprintf("%s keys above %s", is_check ? "refuses" : "overflows or cuts off",
                                 digits_of(limits.nearest()));
        else if (limits.doubtful() < unlimited)
            predicate = is_check ? "may refuse large keys" : "may overflow or cut off large keys";
        else
            return;
        report(stop, kind, limits.nearest() < next_ && !stop.may_be_idle, object,
               link != nullptr ? psprintf("%s %s", link, predicate) : predicate, remedy);
    }

    void visit(Stop stop, const FormData_pg_attribute &column) override
    {
        stop.is_on_approach &= stop.table != target_;
        if (read_type(stop, column) && !stop.is_on_approach) {
            read_checks(stop);
            read_generated_columns(stop);
            read_indexes(stop);
            read_chunks(stop, NameStr(column.attname));
        }
        read_partitions(stop, go_on(stop, next_of(stop)));
    }

    List *next_of(const Stop &stop) const
    {
        if (!stop.is_on_approach)
            return next_columns(stop.table, stop.number);
        List *next = NIL;
        foreach_ptr(Link, link, links_) {
            if (link->table == stop.table && link->number == stop.number)
                next = lappend(next, &link->next);
        }
        return next;
    }

    // Returns whether the type holds the values. A child has its parent's type.
    bool read_type(Stop &stop, const FormData_pg_attribute &column)
    {
        const KeyValue given = stop.value;
        int32 modifier = column.atttypmod;
        const Oid base = getBaseTypeAndTypmod(column.atttypid, &modifier);
        ColumnLimits limits = limits_at(stop);
        stop.value = limits.convert(given, base, modifier);
        const Real highest = std::min(limits.nearest(), limits.doubtful());
        if (stop.is_inherited ||
            (highest == unlimited ? base == column.atttypid : highest == default_limit_))
            return highest == unlimited;

        const char *object = psprintf("column %s", column_name(stop.table, stop.number));
        const char *type =
            format_type_extended(column.atttypid, column.atttypmod,
                                 FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY);
        if (highest == unlimited) {
            limits.convert(given, column.atttypid, column.atttypmod);
            report_limit(stop, limits, KeyFailure::check, object,
                         psprintf("has domain %s, whose check", type),
                         "Change or drop that check.");
            return true;
        }
        const bool is_integer = base == INT2OID || base == INT4OID;
        report(stop, KeyFailure::narrow_column, limits.nearest() < unlimited, object,
               psprintf("has type %s, which is too narrow for the layout%s", type,
                        is_integer ? "" : psprintf(". It holds keys up to %s", digits_of(highest))),
               stop.value.kind == KeyValue::text ? "Change it to text."
               : base == INT8OID                 ? "Change it to numeric."
                                                 : "Change it to bigint.");
        return false;
    }

    void read_checks(const Stop &stop)
    {
        foreach_ptr(const StoredCheck, check, checks_of(RelationRelationId, stop.table)) {
            if (check->is_inherited && stop.is_inherited)
                continue;
            ColumnLimits limits = limits_at(stop);
            limits.read_check(check->condition, stop.number, stop.value);
            report_limit(stop, limits, KeyFailure::check,
                         psprintf("constraint %s on table %s",
                                  quote_identifier(NameStr(check->name)), shown_name(stop.table)),
                         nullptr, "Change or drop it.");
        }
    }

    void read_generated_columns(const Stop &stop)
    {
        for_each_row(
            AttrDefaultRelationId, AttrDefaultIndexId, Anum_pg_attrdef_adrelid, stop.table,
            [&](HeapTuple row, TupleDesc descriptor) {
                const AttrNumber number = reinterpret_cast<Form_pg_attrdef>(GETSTRUCT(row))->adnum;
                HeapTuple attribute = SearchSysCacheCopyAttNum(stop.table, number);
                if (attribute == nullptr)
                    return;
                const auto *column = reinterpret_cast<Form_pg_attribute>(GETSTRUCT(attribute));
                if (column->attgenerated == '\0' || (column->attinhcount > 0 && stop.is_inherited))
                    return;

                ColumnLimits limits = limits_at(stop);
                Stop generated = stop;
                generated.number = number;
                generated.is_inherited = false;
                Node *expression = node_in(row, descriptor, Anum_pg_attrdef_adbin);
                generated.value = limits.read_generated(strip_implicit_coercions(expression),
                                                        stop.number, stop.value);
                if (!generated.value.varies())
                    limits.try_out(expression,
                                   type_limit(column->atttypid, column->atttypmod) < ids_.last);
                report_limit(stop, limits, KeyFailure::expression,
                             psprintf("column %s", column_name(stop.table, number)),
                             "is generated by an expression that",
                             "Give it one that has room for 19 digits.");
                add(generated);
            });
    }

    void read_indexes(const Stop &stop)
    {
        for_each_row(IndexRelationId, IndexIndrelidIndexId, Anum_pg_index_indrelid, stop.table,
                     [&](HeapTuple row, TupleDesc descriptor) {
                         const Oid index =
                             reinterpret_cast<Form_pg_index>(GETSTRUCT(row))->indexrelid;
                         Node *parts = node_in(row, descriptor, Anum_pg_index_indexprs);
                         Node *predicate = node_in(row, descriptor, Anum_pg_index_indpred);
                         if ((parts == nullptr && predicate == nullptr) ||
                             (stop.is_inherited && get_rel_relispartition(index)))
                             return;

                         // A predicate may keep large keys from the expressions, and from its own
                         // parts.
                         KeyValue value = stop.value;
                         value.is_assumed |= predicate != nullptr;
                         ColumnLimits limits = limits_at(stop);
                         foreach_ptr(Node, part, castNode(List, parts)) {
                             limits.read_expression(part, stop.number, value);
                             limits.try_out(part, false);
                         }
                         if (predicate != nullptr)
                             limits.read_check(predicate, stop.number, value);
                         report_limit(stop, limits, KeyFailure::expression,
                                      psprintf("index %s", shown_name(index)),
                                      "has an expression that", "Make that compute in bigint.");
                     });
    }

    void read_chunks(const Stop &stop, const char *column)
    {
        if (const char *remedy =
                remedy_for_short_chunks(stop.table, column, static_cast<int64>(ids_.last)))
            report(stop, KeyFailure::no_partition, false,
                   psprintf("hypertable %s", shown_name(stop.table)),
                   "would need a new chunk for every few IDs", remedy);
    }

    void read_partitions(const Stop &stop, const List *children)
    {
        ColumnLimits limits = limits_at(stop);
        const PartitionBy by = PartitionBy::of(stop, limits);
        if (limits.nearest() < unlimited)
            report_limit(stop, limits, KeyFailure::expression,
                         psprintf("table %s", shown_name(stop.table)), "has a partition key that",
                         "Create it again with one that computes in bigint.");
        if (by.divides_by_range())
            divide(stop, by.key, children);

        // Rows go to every partition of a hash, or of a list of something else, but perhaps not to
        // last year's. On the approach, it is not known which IDs are left for a default partition.
        const bool is_by_list = by.strategy == PARTITION_STRATEGY_LIST;
        const bool is_by_key = by.key.kind == KeyValue::number;
        foreach_ptr(Stop, child, children) {
            if (by.divides_by_range()) {
                const PartitionBoundSpec *bound =
                    stop.is_on_approach ? bound_of(child->table) : nullptr;
                child->may_be_idle |= bound != nullptr && bound->is_default;
            } else {
                child->may_be_idle |=
                    by.strategy != PARTITION_STRATEGY_HASH && (!is_by_list || is_by_key);
            }
        }

        if (by.strategy == PARTITION_STRATEGY_RANGE && by.later_place > 0 &&
            stop.value.kind == KeyValue::number && ends_within(by.later_place, children))
            report(stop, KeyFailure::no_partition, false,
                   psprintf("table %s", shown_name(stop.table)),
                   "may have no partition for large keys", "Add one that reaches to MAXVALUE.");

        // A list of references gains a partition for each new key, whatever its size.
        if ((by.divides_by_range() || (is_by_list && is_by_key && !stop.is_reference)) &&
            stop.window.holds(next_) && !has_place(next_, by.key, children))
            report(stop, KeyFailure::no_partition, !stop.may_be_idle && !by.key.is_assumed,
                   psprintf("table %s", shown_name(stop.table)),
                   psprintf("has no partition for the layout's next ID, %s", digits_of(next_)),
                   "Add one, or use the layout that its partitions were made for.");
    }

    const Oid sequence_;
    const Real next_;
    const CountSpan ids_;
    const bool once_widened_;
    Real default_limit_ = unlimited; // of this walk's start, and so reported already
    bool may_draw_ = true;           // the owner of this walk's first table
    Oid target_ = InvalidOid;
    const List *links_ = NIL;
};

// Values can reach a column in several ways.
List *each_once(List *failures)
{
    list_sort(failures, [](const ListCell *a, const ListCell *b) {
        const auto *left = static_cast<KeyFailure *>(lfirst(a));
        const auto *right = static_cast<KeyFailure *>(lfirst(b));
        const int order = strcmp(left->problem, right->problem);
        return order != 0 ? order : int{right->is_certain} - int{left->is_certain};
    });
    List *distinct = NIL;
    foreach_ptr(KeyFailure, failure, failures) {
        if (distinct == NIL ||
            strcmp(static_cast<KeyFailure *>(llast(distinct))->problem, failure->problem) != 0)
            distinct = lappend(distinct, failure);
    }
    return distinct;
}

List *find_failures(Oid sequence, IdRange ids, bool once_widened)
{
    FailureSearch search(sequence, ids, once_widened);
    // A column is visited once, so the walks that can be certain come first.
    const List *columns = all_fed_columns(sequence);
    for (const bool may_draw : {true, false}) {
        foreach_ptr(const FedColumn, column, columns) {
            if (column->may_draw == may_draw)
                search.start_at(*column);
        }
    }
    return each_once(search.failures);
}

// `searched` has whole tables. What the table inherits from one of those is left to that one's
// search.
List *failures_from(Oid table, IdsOf ids_of, const ColumnMap<bool> &searched)
{
    if (is_chunk(table))
        return NIL;

    // The table's own columns, and then all from which values come to those.
    List *columns = NIL;
    const auto add = [&](Oid relid, AttrNumber number) {
        foreach_ptr(const ObjectAddress, known, columns) {
            if (known->objectId == relid && known->objectSubId == number)
                return;
        }
        columns = lappend(columns, new (palloc(sizeof(ObjectAddress)))
                                       ObjectAddress{RelationRelationId, relid, number});
    };
    for_each_attribute(table,
                       [&](const FormData_pg_attribute &column) { add(table, column.attnum); });

    List *links = NIL;
    for (int index = 0; index < list_length(columns); ++index) {
        CHECK_FOR_INTERRUPTS();
        const auto *column = static_cast<ObjectAddress *>(list_nth(columns, index));
        const auto number = static_cast<AttrNumber>(column->objectSubId);
        foreach_ptr(const NextColumn, previous, previous_columns(column->objectId, number)) {
            if (column->objectId == table && previous->link == NextColumn::inherits &&
                searched.find(previous->table, InvalidAttrNumber) != nullptr)
                continue;
            links = lappend(links, new (palloc(sizeof(Link)))
                                       Link{previous->table,
                                            previous->number,
                                            {column->objectId, number, previous->link}});
            add(previous->table, previous->number);
        }
    }

    List *failures = NIL;
    foreach_ptr(const ObjectAddress, column, columns) {
        const auto number = static_cast<AttrNumber>(column->objectSubId);
        foreach_oid(sequence, column_sequences(column->objectId, number)) {
            const std::optional<IdRange> ids = ids_of(sequence);
            const FedColumn *fed = ids ? fed_column(column->objectId, number, sequence) : nullptr;
            if (fed == nullptr)
                continue;
            FailureSearch search(sequence, *ids, false);
            search.approach(table, links);
            search.start_at(*fed);
            failures = list_concat(failures, search.failures);
        }
    }
    return each_once(failures);
}

} // namespace

List *key_failures(Oid sequence, IdRange ids)
{
    return find_failures(sequence, ids, false);
}

List *key_failures_from(const List *tables, IdsOf ids_of)
{
    ColumnMap<bool> searched;
    foreach_oid(table, tables)
        searched.add(table, InvalidAttrNumber);
    List *failures = NIL;
    foreach_oid(table, tables)
        failures = list_concat(failures, failures_from(table, ids_of, searched));
    return failures;
}

SQL_FUNCTION(key_failures)
{
    constexpr std::array kinds{"narrow_column", "expression", "check", "no_partition",
                               "segment_default"};
    begin_table(fcinfo);
    foreach_ptr(const KeyFailure, failure,
                find_failures(PG_GETARG_OID(0), {PG_GETARG_INT64(1), PG_GETARG_INT64(2)},
                              PG_GETARG_BOOL(3)))
        Row{}
            .add_text(kinds[failure->kind])
            .add(BoolGetDatum(failure->is_certain))
            .add_text(failure->object)
            .add_text(failure->problem)
            .add_text(failure->remedy)
            .append_to_table(fcinfo);
    return 0;
}

} // namespace snowflake
