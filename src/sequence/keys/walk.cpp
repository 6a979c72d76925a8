#include "sequence/keys/walk.h"

namespace snowflake
{
namespace
{

// A Real needs more alignment than palloc() gives.
Stop *copy_of(const Stop &stop)
{
    size_t room = sizeof(Stop) + alignof(Stop);
    void *memory = palloc(room);
    return new (std::align(alignof(Stop), sizeof(Stop), memory, room)) Stop(stop);
}

Real value_of(const List *bound)
{
    const PartitionRangeDatum *first = linitial_node(PartitionRangeDatum, bound);
    if (first->kind != PARTITION_RANGE_DATUM_VALUE)
        return first->kind == PARTITION_RANGE_DATUM_MINVALUE ? -unlimited : unlimited;
    const KeyValue value = ColumnLimits(0, {}).read_expression(first->value, InvalidAttrNumber, {});
    return value.kind == KeyValue::constant ? std::ceil(value.offset) : unlimited;
}

} // namespace

PartitionBy PartitionBy::of(const Stop &stop, ColumnLimits &limits)
{
    if (get_rel_relkind(stop.table) != RELKIND_PARTITIONED_TABLE)
        return {};
    HeapTuple row = SearchSysCacheCopy1(PARTRELID, ObjectIdGetDatum(stop.table));
    if (row == nullptr)
        return {};
    const auto *key = reinterpret_cast<Form_pg_partitioned_table>(GETSTRUCT(row));
    const int16 *columns = key->partattrs.values;
    const int place =
        static_cast<int>(std::find(columns, columns + key->partnatts, stop.number) - columns);
    const int later_place = place < key->partnatts ? place : 0;
    if (columns[0] != InvalidAttrNumber)
        return {key->partstrat, place == 0 ? stop.value : KeyValue{}, later_place};
    Node *parts = cached_node(PARTRELID, stop.table, Anum_pg_partitioned_table_partexprs);
    if (parts == nullptr)
        return {};
    return {key->partstrat,
            limits.read_expression(static_cast<Node *>(linitial(castNode(List, parts))),
                                   stop.number, stop.value),
            later_place};
}

const PartitionBoundSpec *bound_of(Oid partition)
{
    Node *bound = cached_node(RELOID, partition, Anum_pg_class_relpartbound);
    return castNode(PartitionBoundSpec, bound);
}

// Foreign keys can form chains of any length, so this does not recurse.
void KeyWalk::walk_from(const Stop &start)
{
    add(start);
    for (int index = 0; index < list_length(stops_); ++index) {
        CHECK_FOR_INTERRUPTS();
        const Stop &stop = *static_cast<Stop *>(list_nth(stops_, index));
        // The column may have been dropped meanwhile.
        if (HeapTuple row = SearchSysCacheCopyAttNum(stop.table, stop.number))
            visit(stop, *reinterpret_cast<Form_pg_attribute>(GETSTRUCT(row)));
    }
    stops_ = NIL;
}

Stop *KeyWalk::add(const Stop &stop)
{
    if (!stop.value.varies())
        return nullptr;
    Stop *copy = copy_of(stop);
    const Stop *origin = stops_ != NIL ? static_cast<Stop *>(linitial(stops_)) : copy;
    const Stop *&last_origin = seen_.add(stop.table, stop.number);
    if (last_origin != nullptr && last_origin->value == origin->value)
        return nullptr;
    last_origin = origin;
    stops_ = lappend(stops_, copy);
    return copy;
}

List *KeyWalk::go_on(const Stop &from, const List *next)
{
    List *children = NIL;
    foreach_ptr(const NextColumn, column, next) {
        Stop stop = from;
        stop.table = column->table;
        stop.number = column->number;
        stop.is_inherited = column->link == NextColumn::inherits;
        stop.is_reference |= !stop.is_inherited;
        stop.is_detaching = column->is_detaching;
        if (column->link == NextColumn::references_as_partition)
            continue;
        Stop *added = add(stop);
        if (stop.is_inherited)
            children = lappend(children, added != nullptr ? added : copy_of(stop));
    }
    return children;
}

Real KeyWalk::divide(const Stop &parent, const KeyValue &key, const List *partitions) const
{
    Stop *catch_all = nullptr;
    List *ranges = NIL;
    foreach_ptr(Stop, partition, partitions) {
        const PartitionBoundSpec *bound = bound_of(partition->table);
        if (bound == nullptr)
            continue;
        if (bound->is_default) {
            catch_all = partition;
            continue;
        }
        const Real low = value_of(bound->lowerdatums);
        const CountSpan range = key.between(low, std::max(value_of(bound->upperdatums) - 1, low));
        partition->window = {std::max(range.first, parent.window.first),
                             std::min(range.last, parent.window.last)};
        ranges = lappend(ranges, &partition->window);
    }
    list_sort(ranges, [](const ListCell *a, const ListCell *b) {
        const Real left = static_cast<CountSpan *>(lfirst(a))->first;
        const Real right = static_cast<CountSpan *>(lfirst(b))->first;
        return (left > right) - (left < right);
    });

    // A position that lies in no range has passed that gap's limit. A window that lies ahead
    // must be covered from its start.
    const bool is_ahead = parent.window.first > position_;
    Real covered = is_ahead ? parent.window.first - 1 : position_;
    bool has_begun = is_ahead || catch_all != nullptr;
    foreach_ptr(const CountSpan, range, ranges) {
        if (range->last < position_ || range->last < range->first)
            continue;
        if (has_begun && range->first > covered + 1)
            break;
        covered = std::max(covered, range->last);
        has_begun = true;
    }
    if (catch_all != nullptr)
        catch_all->window.first = covered + 1;
    if (catch_all != nullptr || !has_begun)
        return unlimited;
    return covered;
}

} // namespace snowflake
