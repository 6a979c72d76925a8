// Reading the catalogs that describe keys, through their indexes and with no lock on any table.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

// A column by its name, which outlasts its table.
struct ColumnPlace {
    Oid schema;
    NameData table;
    NameData column;

    static ColumnPlace of(Oid relid, AttrNumber number)
    {
        ColumnPlace place{get_rel_namespace(relid), {}, {}};
        const char *table = get_rel_name(relid);
        const char *column = get_attname(relid, number, true);
        if (table != nullptr && column != nullptr) { // unless it was dropped meanwhile
            namestrcpy(&place.table, table);
            namestrcpy(&place.column, column);
        }
        return place;
    }
};

// A value for each of some columns, in the memory context that is current when the map is made.
template <typename Value>
class ColumnMap
{
public:
    ColumnMap()
    {
        HASHCTL options{};
        options.keysize = sizeof(ObjectAddress);
        options.entrysize = sizeof(Entry);
        options.hcxt = CurrentMemoryContext;
        entries_ = hash_create("columns", 16, &options, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
    }

    Value *find(Oid table, AttrNumber number) const
    {
        const ObjectAddress column{RelationRelationId, table, number};
        auto *found = static_cast<Entry *>(hash_search(entries_, &column, HASH_FIND, nullptr));
        return found != nullptr ? &found->value : nullptr;
    }

    // A column that is there already keeps its value. A new one gets Value{}.
    Value &add(Oid table, AttrNumber number)
    {
        const ObjectAddress column{RelationRelationId, table, number};
        bool exists = false;
        auto *found = static_cast<Entry *>(hash_search(entries_, &column, HASH_ENTER, &exists));
        if (!exists)
            found->value = {};
        return found->value;
    }

private:
    struct Entry {
        ObjectAddress column;
        Value value;
    };

    HTAB *entries_;
};

inline bool is_sequence(const ObjectAddress &object)
{
    return object.classId == RelationRelationId &&
           get_rel_relkind(object.objectId) == RELKIND_SEQUENCE;
}

inline bool is_identity(Oid sequence)
{
    Oid table = InvalidOid;
    int32 number = 0;
    return sequenceIsOwned(sequence, DEPENDENCY_INTERNAL, &table, &number);
}

enum class Towards { dependents, referenced };

// Calls visit(other, type) for each row of pg_depend that links `object` to another. If `object` is
// a column, only the rows of that column count.
template <typename Visit>
void for_each_link(const ObjectAddress &object, Towards towards, Visit visit)
{
    const bool is_up = towards == Towards::dependents;
    const AttrNumber first = is_up ? Anum_pg_depend_refclassid : Anum_pg_depend_classid;
    ScanKeyData keys[3];
    ScanKeyInit(&keys[0], first, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(object.classId));
    ScanKeyInit(&keys[1], static_cast<AttrNumber>(first + 1), BTEqualStrategyNumber, F_OIDEQ,
                ObjectIdGetDatum(object.objectId));
    ScanKeyInit(&keys[2], static_cast<AttrNumber>(first + 2), BTEqualStrategyNumber, F_INT4EQ,
                Int32GetDatum(object.objectSubId));

    Relation catalog = table_open(DependRelationId, AccessShareLock);
    SysScanDesc scan = systable_beginscan(
        catalog, is_up ? DependReferenceIndexId : DependDependerIndexId, true, nullptr, 3, keys);
    while (HeapTuple tuple = systable_getnext(scan)) {
        const auto *row = reinterpret_cast<Form_pg_depend>(GETSTRUCT(tuple));
        visit(is_up ? ObjectAddress{row->classid, row->objid, row->objsubid}
                    : ObjectAddress{row->refclassid, row->refobjid, row->refobjsubid},
              row->deptype);
    }
    systable_endscan(scan);
    table_close(catalog, AccessShareLock);
}

// Calls visit(row, descriptor) for each row of a catalog whose `column`, the first of `index`, is
// `value`. Without an index it reads the whole catalog.
template <typename Visit>
void for_each_row(Oid catalog_id, Oid index, AttrNumber column, Oid value, Visit visit)
{
    ScanKeyData key;
    ScanKeyInit(&key, column, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(value));
    Relation catalog = table_open(catalog_id, AccessShareLock);
    SysScanDesc scan = systable_beginscan(catalog, index, OidIsValid(index), nullptr, 1, &key);
    while (HeapTuple row = systable_getnext(scan))
        visit(row, RelationGetDescr(catalog));
    systable_endscan(scan);
    table_close(catalog, AccessShareLock);
}

// InvalidOid without that extension, where any role may have taken these names.
inline Oid table_of_extension(const char *extension, const char *schema_name, const char *name)
{
    const Oid schema = get_namespace_oid(schema_name, true);
    const Oid table = OidIsValid(schema) ? get_relname_relid(name, schema) : InvalidOid;
    const Oid owner =
        OidIsValid(table) ? getExtensionOfObject(RelationRelationId, table) : InvalidOid;
    return OidIsValid(owner) && owner == get_extension_oid(extension, true) ? table : InvalidOid;
}

// For another extension's table, and a column that is never null.
inline Datum column_of(HeapTuple row, TupleDesc descriptor, const char *name)
{
    bool is_null = false;
    return heap_getattr(row, get_attnum(row->t_tableOid, name), descriptor, &is_null);
}

inline Node *node_in(HeapTuple row, TupleDesc descriptor, AttrNumber column)
{
    bool is_null = false;
    const Datum stored = heap_getattr(row, column, descriptor, &is_null);
    return is_null ? nullptr : static_cast<Node *>(stringToNode(TextDatumGetCString(stored)));
}

// A node that a catalog stores as text, or null.
inline Node *cached_node(SysCacheIdentifier cache, Oid object, AttrNumber column)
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

// Calls visit(attribute) for each of a relation's own columns that is not dropped.
template <typename Visit>
void for_each_attribute(Oid relation, Visit visit)
{
    for_each_row(AttributeRelationId, AttributeRelidNumIndexId, Anum_pg_attribute_attrelid,
                 relation, [&](HeapTuple row, TupleDesc) {
                     const auto *column = reinterpret_cast<Form_pg_attribute>(GETSTRUCT(row));
                     if (column->attnum > 0 && !column->attisdropped)
                         visit(*column);
                 });
}

// Calls visit(number) for each column of a table's primary key, even a deferrable one.
template <typename Visit>
void for_each_primary_key_column(Oid table, Visit visit)
{
    Oid constraint = InvalidOid;
    const Bitmapset *columns = get_primary_key_attnos(table, true, &constraint);
    for (int member = -1; (member = bms_next_member(columns, member)) >= 0;)
        visit(static_cast<AttrNumber>(member + FirstLowInvalidHeapAttributeNumber));
}

} // namespace snowflake
