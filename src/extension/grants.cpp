// Taking back privileges that would give a role power over every other role's IDs.
//
// GRANT ... ON ALL SEQUENCES or ALL TABLES IN SCHEMA, and default privileges, reach the extension's
// relations along with the application's.

#include "pg/catalog.h"
#include "pg/function.h"
#include "segment/remote/attachment.h"
#include "snowflake/database_ceiling.h"

using namespace snowflake;

namespace
{

// Where the privileges of a schema, a relation or a column are kept.
struct Place {
    Oid catalog;
    SysCacheIdentifier cache;
    int column;
};

Place place_of(const ObjectAddress &object)
{
    if (object.classId == NamespaceRelationId)
        return {NamespaceRelationId, NAMESPACEOID, Anum_pg_namespace_nspacl};
    if (object.objectSubId != 0)
        return {AttributeRelationId, ATTNUM, Anum_pg_attribute_attacl};
    return {RelationRelationId, RELOID, Anum_pg_class_relacl};
}

HeapTuple copy_row(SysCacheIdentifier cache, Oid oid, int column = 0)
{
    HeapTuple row = SearchSysCacheCopy2(cache, ObjectIdGetDatum(oid), Int16GetDatum(column));
    if (!HeapTupleIsValid(row))
        elog(ERROR, "cache lookup failed for object %u", oid);
    return row;
}

Oid owner_of(const ObjectAddress &object)
{
    if (object.classId == NamespaceRelationId)
        return reinterpret_cast<Form_pg_namespace>(
                   GETSTRUCT(copy_row(NAMESPACEOID, object.objectId)))
            ->nspowner;
    return reinterpret_cast<Form_pg_class>(GETSTRUCT(copy_row(RELOID, object.objectId)))->relowner;
}

struct Privileges {
    HeapTuple row;
    Acl *granted;
    Acl *kept; // the same pointer if all that is granted is allowed
};

Privileges read_privileges(const ObjectAddress &object, AclMode allowed)
{
    const Place place = place_of(object);
    const Oid owner = owner_of(object);
    HeapTuple row = copy_row(place.cache, object.objectId, object.objectSubId);
    bool is_default = false;
    const Datum list =
        SysCacheGetAttr(place.cache, row, static_cast<AttrNumber>(place.column), &is_default);
    Acl *granted = is_default ? make_empty_acl() : DatumGetAclP(list);

    Acl *kept = granted;
    for (int index = 0; index < ACL_NUM(granted); ++index) {
        AclItem item = ACL_DAT(granted)[index];
        const AclMode excess = ACLITEM_GET_PRIVS(item) & ~allowed;
        if (item.ai_grantee != owner && excess != ACL_NO_RIGHTS) {
            ACLITEM_SET_PRIVS_GOPTIONS(item, excess, excess);
            kept = aclupdate(kept, &item, ACL_MODECHG_DEL, owner, DROP_CASCADE);
        }
    }
    return {row, granted, kept};
}

// REVOKE would need the object's name and its owner's rights. In an extension's script, it would
// also record the grants that remain as the extension's own, and dumps would then leave them out.
void write_privileges(const ObjectAddress &object, const Privileges &privileges)
{
    Place place = place_of(object);
    Relation catalog = table_open(place.catalog, RowExclusiveLock);
    Datum value = PointerGetDatum(privileges.kept);
    bool is_null = object.objectSubId != 0 && ACL_NUM(privileges.kept) == 0;
    CatalogTupleUpdate(catalog, &privileges.row->t_self,
                       heap_modify_tuple_by_cols(privileges.row, RelationGetDescr(catalog), 1,
                                                 &place.column, &value, &is_null));
    table_close(catalog, RowExclusiveLock);

    Oid *old_roles = nullptr;
    Oid *new_roles = nullptr;
    const int old_count = aclmembers(privileges.granted, &old_roles);
    const int new_count = aclmembers(privileges.kept, &new_roles);
    updateAclDependencies(object.classId, object.objectId, object.objectSubId, owner_of(object),
                          old_count, old_roles, new_count, new_roles);
    CommandCounterIncrement();
}

void limit_privileges(const ObjectAddress &object, AclMode allowed)
{
    Privileges privileges = read_privileges(object, allowed);
    if (privileges.kept == privileges.granted)
        return;

    if (object.classId == RelationRelationId) {
        // This keeps VACUUM away from the catalog's row, and lets draws go on.
        LockRelationOid(object.objectId, ShareUpdateExclusiveLock);
        privileges = read_privileges(object, allowed);
    }
    write_privileges(object, privileges);
    ereport(NOTICE,
            errmsg("privileges to change %s were taken back", getObjectDescription(&object, false)),
            errdetail("It belongs to pg_snowflake, and other roles may only read it."));
}

void limit_relation_privileges(Oid relid, AclMode allowed)
{
    const int columns =
        reinterpret_cast<Form_pg_class>(GETSTRUCT(copy_row(RELOID, relid)))->relnatts;
    for (int column = 0; column <= columns; ++column) // 0 stands for the whole relation
        limit_privileges({RelationRelationId, relid, column}, allowed);
}

} // namespace

SQL_FUNCTION(take_back_grants)
{
    triggering_statement(fcinfo);
    limit_privileges({NamespaceRelationId, get_func_namespace(fcinfo->flinfo->fn_oid), 0},
                     ACL_USAGE);
    limit_relation_privileges(dumped_relation(ceiling_sequence_name), ACL_SELECT);
    limit_relation_privileges(attachment_table(), ACL_SELECT);
    // The view's trigger inserts with its caller's rights, so INSERT on the view gives nothing.
    limit_relation_privileges(extension_relation(install_schema(), attachment_table_name),
                              ACL_SELECT | ACL_INSERT);
    PG_RETURN_VOID();
}
