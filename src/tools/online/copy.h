// The wide copy of a table or a materialized view, as the catalogs have it: three hidden relations,
// a trigger, and the state of the work. README.md says why they are hidden as they are.
#pragma once

#include "tools/online/shape.h"

namespace snowflake
{

enum class Phase : uint8 { copying, indexing, catching_up, waiting, swapping };

const char *phase_name(Phase phase);

// It is stored as the comment of the copy, so it commits with the rows that it describes.
struct CopyState {
    Phase phase;
    BlockNumber next_block;
    BlockNumber end_block; // the source's size when the trigger was made
    long long rows_done;
    long long rows_total;     // an estimate until all are copied
    unsigned long long files; // a hash of what gives the map its meaning
    unsigned long long form;  // a hash of the source's columns and indexes
};

struct Copy {
    Oid source;
    Oid rows;
    Oid map;
    Oid log;
    CopyState state;

    bool is_written_through() const { return state.phase >= Phase::catching_up; }
};

// The lock on the source keeps a copy from being dropped.
std::optional<Copy> find_copy(Oid source);

// The same for writers, with an empty state until they are to write through. They do not read the
// state that every batch changes, since a long transaction would leave them its dead versions.
std::optional<Copy> find_copy_to_follow(Oid source);

// InvalidOid if the source has no copy.
Oid find_log(Oid source);

// A new copy has no rows and no indexes. The caller has an exclusive lock on the source.
Copy create_copy(Relation source, const Shape &shape);

// A copy is dropped with its source, except between these two. The second needs the source's lock.
void detach_copy(const Copy &copy);
void attach_copy(const Copy &copy);

void store_state(const Copy &copy);

// Notes which call a copy is for. `tables` is that call's first argument, as an oid[] in text.
void store_call(const Copy &copy, const char *tables);

// Whether the copy has missed no change of its source, and no row of either has moved.
bool is_intact(const Copy &copy, Relation source);

uint64 form_of(Relation source);

Shape *shape_of(const Copy &copy);

// The index is empty and invalid. Building it in a later transaction leaves no file after a crash.
Oid create_index(Oid relid, const IndexShape &shape);

// The map, the log and the trigger go with a copy's `rows`. For the trigger, that takes an
// exclusive lock on the source.
void drop_relation(Oid relid);

int64 estimated_rows(Relation relation);

// Calls change(form) on a relation's row in pg_class. The caller has locked the relation.
template <typename Change>
void update_class(Oid relid, Change change)
{
    Relation catalog = table_open(RelationRelationId, RowExclusiveLock);
    HeapTuple row = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));
    change(*reinterpret_cast<Form_pg_class>(GETSTRUCT(row)));
    CatalogTupleUpdate(catalog, &row->t_self, row);
    table_close(catalog, RowExclusiveLock);
    CommandCounterIncrement();
}

} // namespace snowflake
