// Following a sequence's values from a column that it feeds to those that inherit or reference it.
// values.h reads the expressions on the way, and explains the counts in which this is reckoned.
#pragma once

#include "sequence/keys/catalogs.h"
#include "sequence/keys/columns.h"
#include "sequence/keys/values.h"

namespace snowflake
{

// A column, what it gets, and the counts for which it gets that.
struct Stop {
    Oid table;
    AttrNumber number;
    KeyValue value;
    CountSpan window;

    bool is_inherited = false; // from the stop before
    bool is_reference = false; // there was a foreign key on the way
    bool is_detaching = false;
    bool may_be_idle = false;    // its table is a child that new rows may never go to
    bool is_on_approach = false; // the walk has yet to reach the table that it is about
};

// How a table is partitioned.
struct PartitionBy {
    char strategy = '\0';
    KeyValue key;        // the first part of the partition key
    int later_place = 0; // of the column in that key, from 0, if it is a later part

    static PartitionBy of(const Stop &stop, ColumnLimits &limits);

    bool divides_by_range() const
    {
        return strategy == PARTITION_STRATEGY_RANGE && key.kind == KeyValue::number;
    }
};

// Null for a partition that has been detached meanwhile.
const PartitionBoundSpec *bound_of(Oid partition);

class KeyWalk
{
public:
    explicit KeyWalk(Real position) : position_(position) {}

protected:
    ~KeyWalk() = default;

    // Visits the column, and each that the visits add.
    void walk_from(const Stop &start);

    virtual void visit(Stop stop, const FormData_pg_attribute &column) = 0;

    // A column is visited once for the same values. So a partition that has its parent's default is
    // not visited again without its window. Returns the stop that will be visited, or null.
    Stop *add(const Stop &stop);

    // Adds these NextColumns. Returns a Stop for each child, which the caller may still change.
    List *go_on(const Stop &from, const List *next);

    // Narrows each partition's window to its range. Returns the last count before the first one to
    // come for which the table has no partition, or `unlimited`.
    Real divide(const Stop &parent, const KeyValue &key, const List *partitions) const;

    const Real position_;

private:
    ColumnMap<const Stop *> seen_; // the origin from which the walk last came to each
    List *stops_ = NIL;
};

} // namespace snowflake
