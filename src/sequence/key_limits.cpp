// The search starts at the columns that a sequence feeds, and follows each value to the columns
// that inherit or reference those. key_values.h reads the expressions on the way, and explains the
// counts in which all of this is reckoned.

#include "sequence/key_limits.h"

#include "sequence/key_columns.h"
#include "sequence/key_values.h"

namespace snowflake
{
namespace
{

// A column, what it gets, and the counts for which it gets that.
struct Stop {
    Oid table;
    AttrNumber number;
    KeyValue value;
    Span window;

    // A Real needs more alignment than palloc() gives.
    Stop *copy() const
    {
        size_t room = sizeof(Stop) + alignof(Stop);
        void *memory = palloc(room);
        return new (std::align(alignof(Stop), sizeof(Stop), memory, room)) Stop(*this);
    }
};

// A node that a catalog stores as text, or null.
Node *cached_node(int cache, Oid object, AttrNumber column)
{
    HeapTuple row = SearchSysCache1(cache, ObjectIdGetDatum(object));
    if (row == nullptr)
        return nullptr;
    bool is_null = false;
    const Datum stored = SysCacheGetAttr(cache, row, column, &is_null);
    void *node = is_null ? nullptr : stringToNode(TextDatumGetCString(stored));
    ReleaseSysCache(row);
    return static_cast<Node *>(node);
}

class Search
{
public:
    explicit Search(Real position) : position_(position)
    {
        HASHCTL options{};
        options.keysize = sizeof(ObjectAddress);
        options.entrysize = sizeof(Seen);
        options.hcxt = CurrentMemoryContext;
        seen_ = hash_create("key columns", 16, &options, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
    }

    Real nearest() const { return nearest_; }

    void start_at(const FedColumn &column, Oid sequence, const KeyValue &drawn)
    {
        ColumnLimits limits(position_, {});
        const KeyValue value = column.expression != nullptr
                                   ? limits.read_default(column.expression, sequence, drawn)
                                   : drawn;
        nearest_ = std::min(nearest_, limits.nearest());
        add({column.table, column.number, value, {}});

        // Foreign keys can form chains of any length, so this does not recurse.
        for (int index = 0; index < list_length(stops_); ++index) {
            CHECK_FOR_INTERRUPTS();
            visit(*static_cast<Stop *>(list_nth(stops_, index)));
        }
        stops_ = NIL;
    }

private:
    struct Seen {
        ObjectAddress column;
        const Stop *origin; // from which the search last came here
    };

    // A partition has its parent's default, and is then not visited again without its window.
    void add(const Stop &stop)
    {
        if (!stop.value.varies())
            return;
        Stop *copy = stop.copy();
        const Stop *origin = stops_ != NIL ? static_cast<Stop *>(linitial(stops_)) : copy;
        const ObjectAddress column{RelationRelationId, stop.table, stop.number};
        bool is_seen = false;
        auto *seen = static_cast<Seen *>(hash_search(seen_, &column, HASH_ENTER, &is_seen));
        if (is_seen && seen->origin->value == origin->value)
            return;
        seen->origin = origin;
        stops_ = lappend(stops_, copy);
    }

    void visit(Stop stop)
    {
        HeapTuple row = SearchSysCacheCopyAttNum(stop.table, stop.number);
        if (row == nullptr) // dropped meanwhile
            return;
        const auto *column = reinterpret_cast<Form_pg_attribute>(GETSTRUCT(row));

        ColumnLimits limits(position_, stop.window);
        stop.value = limits.convert(stop.value, column->atttypid, column->atttypmod);
        foreach_ptr(Node, condition, checks_of(RelationRelationId, stop.table))
            limits.read_check(condition, stop.number, stop.value);

        List *children = NIL;
        foreach_ptr(const NextColumn, next, next_columns(stop.table, stop.number)) {
            const Stop other{next->table, next->number, stop.value, stop.window};
            if (next->link == NextColumn::inherits)
                children = lappend(children, other.copy());
            else if (next->link == NextColumn::references)
                add(other);
        }
        if (const KeyValue key = range_key(stop, limits); key.kind == KeyValue::number)
            divide(stop, key, children, limits);
        foreach_ptr(const Stop, child, children)
            add(*child);
        nearest_ = std::min(nearest_, limits.nearest());
    }

    // The first part of the key by which a table has range partitions.
    static KeyValue range_key(const Stop &stop, ColumnLimits &limits)
    {
        if (get_rel_relkind(stop.table) != RELKIND_PARTITIONED_TABLE)
            return {};
        HeapTuple row = SearchSysCacheCopy1(PARTRELID, ObjectIdGetDatum(stop.table));
        if (row == nullptr)
            return {};
        const auto *key = reinterpret_cast<Form_pg_partitioned_table>(GETSTRUCT(row));
        if (key->partstrat != PARTITION_STRATEGY_RANGE)
            return {};
        if (const AttrNumber first = key->partattrs.values[0]; first != InvalidAttrNumber)
            return first == stop.number ? stop.value : KeyValue{};
        Node *expressions = cached_node(PARTRELID, stop.table, Anum_pg_partitioned_table_partexprs);
        return expressions == nullptr
                   ? KeyValue{}
                   : limits.read_expression(
                         static_cast<Node *>(linitial(castNode(List, expressions))), stop.number,
                         stop.value);
    }

    static Real bound_of(const List *bound, ColumnLimits &limits)
    {
        const PartitionRangeDatum *first = linitial_node(PartitionRangeDatum, bound);
        if (first->kind != PARTITION_RANGE_DATUM_VALUE)
            return first->kind == PARTITION_RANGE_DATUM_MINVALUE ? -unlimited : unlimited;
        const KeyValue value = limits.read_expression(first->value, InvalidAttrNumber, {});
        return value.kind == KeyValue::constant ? std::ceil(value.offset) : unlimited;
    }

    // Narrows each partition's window to its range, and finds where the ranges end.
    void divide(const Stop &parent, const KeyValue &key, const List *partitions,
                ColumnLimits &limits) const
    {
        Stop *catch_all = nullptr;
        List *ranges = NIL;
        foreach_ptr(Stop, partition, partitions) {
            const PartitionBoundSpec *bound =
                castNode(PartitionBoundSpec,
                         cached_node(RELOID, partition->table, Anum_pg_class_relpartbound));
            if (bound == nullptr) // detached meanwhile
                continue;
            if (bound->is_default) {
                catch_all = partition;
                continue;
            }
            const Real low = bound_of(bound->lowerdatums, limits);
            const Span range =
                key.between(low, std::max(bound_of(bound->upperdatums, limits) - 1, low));
            partition->window = {std::max(range.first, parent.window.first),
                                 std::min(range.last, parent.window.last)};
            ranges = lappend(ranges, &partition->window);
        }
        list_sort(ranges, [](const ListCell *a, const ListCell *b) {
            const Real left = static_cast<Span *>(lfirst(a))->first;
            const Real right = static_cast<Span *>(lfirst(b))->first;
            return (left > right) - (left < right);
        });

        // A position that lies in no range has passed that gap's limit. A window that lies ahead
        // must be covered from its start.
        const bool is_ahead = parent.window.first > position_;
        Real covered = is_ahead ? parent.window.first - 1 : position_;
        bool has_begun = is_ahead || catch_all != nullptr;
        foreach_ptr(const Span, range, ranges) {
            if (range->last < position_ || range->last < range->first)
                continue;
            if (has_begun && range->first > covered + 1)
                break;
            covered = std::max(covered, range->last);
            has_begun = true;
        }
        if (catch_all != nullptr)
            catch_all->window.first = covered + 1;
        else if (has_begun)
            limits.end_at(covered);
    }

    Real position_;
    Real nearest_ = unlimited;
    HTAB *seen_;
    List *stops_ = NIL;
};

} // namespace

int64 nearest_limit(const OpenSequence &sequence, int64 position)
{
    // The macro for the sizes multiplies ints. NOLINTNEXTLINE(bugprone-implicit-widening-*)
    MemoryContext memory =
        AllocSetContextCreate(CurrentMemoryContext, "key limits", ALLOCSET_DEFAULT_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(memory);
    const bool rises = sequence.rules.increment > 0;
    const Real direction = rises ? 1 : -1;
    Search search(direction * position);
    foreach_ptr(const FedColumn, column, fed_columns(sequence.relid()))
        search.start_at(*column, sequence.relid(), {KeyValue::number, direction});
    MemoryContextSwitchTo(caller);
    MemoryContextDelete(memory);

    const int64 own = rises ? sequence.rules.max : sequence.rules.min;
    return search.nearest() < direction * own ? static_cast<int64>(direction * search.nearest())
                                              : own;
}

} // namespace snowflake
