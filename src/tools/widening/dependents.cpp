// One step through pg_depend, from an object to the whole objects that depend on it.
//
// This is in C because a plan takes the step for each object, and a query for each would cost ten
// times as much.

#include "pg/function.h"

namespace snowflake
{
namespace
{

// Calls visit(row) for the rows of a catalog that the calling query would see.
template <typename Form, size_t count, typename Visit>
void scan_catalog(Oid catalog_id, Oid index, std::array<ScanKeyData, count> keys, Visit visit)
{
    Relation catalog = table_open(catalog_id, AccessShareLock);
    SysScanDesc scan =
        systable_beginscan(catalog, index, true, GetActiveSnapshot(), count, keys.data());
    while (HeapTuple row = systable_getnext(scan))
        visit(*reinterpret_cast<const Form *>(GETSTRUCT(row)));
    systable_endscan(scan);
    table_close(catalog, AccessShareLock);
}

ScanKeyData equals(AttrNumber column, Oid value)
{
    ScanKeyData key;
    ScanKeyInit(&key, column, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(value));
    return key;
}

bool is_index(Oid relation)
{
    const char kind = get_rel_relkind(relation);
    return kind == RELKIND_INDEX || kind == RELKIND_PARTITIONED_INDEX;
}

bool is_generated(Oid table, AttrNumber number)
{
    HeapTuple row = SearchSysCacheCopyAttNum(table, number);
    return row != nullptr &&
           reinterpret_cast<Form_pg_attribute>(GETSTRUCT(row))->attgenerated != '\0';
}

// Whether a relation is the hidden copy that snowflake_widen_online() has made of another.
bool is_copy_of(Oid relation, Oid source)
{
    return GetSysCacheOid1(RELOID, Anum_pg_class_relrewrite, ObjectIdGetDatum(relation)) == source;
}

bool has_sql_body(Oid function)
{
    HeapTuple row = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(function));
    return row != nullptr && !heap_attisnull(row, Anum_pg_proc_prosqlbody, nullptr);
}

// The object that a given one is a part of, or else the given one. A view's rule, columns and row
// type go with the view, a constraint's index with the constraint, and a generation expression with
// its column.
ObjectAddress whole_object(const ObjectAddress &object)
{
    check_stack_depth();
    if (object.objectSubId != 0) {
        const char kind = get_rel_relkind(object.objectId);
        const bool is_view = kind == RELKIND_VIEW || kind == RELKIND_MATVIEW;
        return {object.classId, object.objectId, is_view ? 0 : object.objectSubId};
    }

    std::optional<ObjectAddress> whole;
    if (object.classId == AttrDefaultRelationId) {
        scan_catalog<FormData_pg_attrdef>(
            AttrDefaultRelationId, AttrDefaultOidIndexId,
            std::array{equals(Anum_pg_attrdef_oid, object.objectId)}, [&](const auto &holder) {
                if (is_generated(holder.adrelid, holder.adnum))
                    whole = {RelationRelationId, holder.adrelid, holder.adnum};
            });
    } else {
        scan_catalog<FormData_pg_depend>(
            DependRelationId, DependDependerIndexId,
            std::array{equals(Anum_pg_depend_classid, object.classId),
                       equals(Anum_pg_depend_objid, object.objectId)},
            [&](const auto &link) {
                if (!whole && link.objsubid == 0 && link.deptype == DEPENDENCY_INTERNAL)
                    whole = {link.refclassid, link.refobjid, link.refobjsubid};
            });
    }
    return whole ? whole_object(*whole) : object;
}

// Calls visit(link) for each row of pg_depend that points to an object or to one of its internal
// parts. A table's TOAST table and an identity's sequence do not count as such.
template <typename Visit>
void for_each_dependency(const ObjectAddress &object, Visit &visit)
{
    check_stack_depth();
    ScanKeyData column;
    ScanKeyInit(&column, Anum_pg_depend_refobjsubid,
                object.objectSubId != 0 ? BTEqualStrategyNumber : BTGreaterEqualStrategyNumber,
                object.objectSubId != 0 ? F_INT4EQ : F_INT4GE, Int32GetDatum(object.objectSubId));
    scan_catalog<FormData_pg_depend>(
        DependRelationId, DependReferenceIndexId,
        std::array{equals(Anum_pg_depend_refclassid, object.classId),
                   equals(Anum_pg_depend_refobjid, object.objectId), column},
        [&](const FormData_pg_depend &link) {
            CHECK_FOR_INTERRUPTS();
            if (link.deptype != DEPENDENCY_INTERNAL)
                visit(link);
            else if (link.objsubid == 0 &&
                     (link.classid != RelationRelationId || is_index(link.objid)))
                for_each_dependency({link.classid, link.objid, 0}, visit);
        });
}

void list_dependents(FunctionCallInfo fcinfo, const ObjectAddress &of)
{
    const auto add = [&](const FormData_pg_depend &link) {
        const auto [catalog, object, part] =
            whole_object({link.classid, link.objid, link.objsubid});
        if (catalog == of.classId && object == of.objectId && part == of.objectSubId)
            return;
        if (link.deptype == DEPENDENCY_AUTO && catalog == RelationRelationId &&
            is_copy_of(object, of.objectId))
            return;
        const bool is_only_read = catalog == ProcedureRelationId &&
                                  link.refclassid != TypeRelationId &&
                                  link.refclassid != ProcedureRelationId && has_sql_body(object);
        Row{}
            .add(ObjectIdGetDatum(catalog))
            .add(ObjectIdGetDatum(object))
            .add(Int32GetDatum(part))
            .add(BoolGetDatum(!is_only_read))
            .append_to_table(fcinfo);
    };
    for_each_dependency(of, add);
}

} // namespace

SQL_FUNCTION(direct_dependents)
{
    begin_table(fcinfo);
    list_dependents(fcinfo, {PG_GETARG_OID(0), PG_GETARG_OID(1), PG_GETARG_INT32(2)});
    PG_RETURN_VOID();
}

} // namespace snowflake
