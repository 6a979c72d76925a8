#include "sequence/keys/limits.h"

#include "sequence/keys/walk.h"

namespace snowflake
{
namespace
{

class Search final : public KeyWalk
{
public:
    using KeyWalk::KeyWalk;

    Real nearest() const { return nearest_; }

    void start_at(const FedColumn &column, Oid sequence, const KeyValue &drawn)
    {
        ColumnLimits limits(position_, {});
        const KeyValue value = column.expression != nullptr
                                   ? limits.read_default(column.expression, sequence, drawn)
                                   : drawn;
        nearest_ = std::min(nearest_, limits.nearest());
        walk_from({column.table, column.number, value, {}});
    }

private:
    void visit(Stop stop, const FormData_pg_attribute &column) override
    {
        ColumnLimits limits(position_, stop.window);
        stop.value = limits.convert(stop.value, column.atttypid, column.atttypmod);
        foreach_ptr(const StoredCheck, check, checks_of(RelationRelationId, stop.table))
            limits.read_check(check->condition, stop.number, stop.value);

        const List *children = go_on(stop, next_columns(stop.table, stop.number));
        if (const PartitionBy by = PartitionBy::of(stop, limits); by.divides_by_range())
            limits.end_at(divide(stop, by.key, children));
        nearest_ = std::min(nearest_, limits.nearest());
    }

    Real nearest_ = unlimited;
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
