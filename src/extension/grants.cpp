// Taking back privileges that would give a role power over every other role's IDs.
//
// GRANT ... ON ALL SEQUENCES or ALL TABLES IN SCHEMA, and default privileges, reach the extension's
// relations along with the application's.

#include "remote/attachment_table.h"
#include "server/extension_objects.h"
#include "server/triggers.h"
#include "snowflake/ceiling.h"

extern "C" {
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
}

using namespace snowflake;

namespace
{

struct Privileges {
    HeapTuple row;
    Oid owner;
    Acl *granted;
    Acl *kept; // null if all that is granted is allowed
};

Privileges read_privileges(Oid relid, AclMode allowed)
{
    HeapTuple row = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));
    if (!HeapTupleIsValid(row))
        elog(ERROR, "cache lookup failed for relation %u", relid);
    bool is_default = false;
    const Datum list = SysCacheGetAttr(RELOID, row, Anum_pg_class_relacl, &is_default);
    Privileges privileges{row, reinterpret_cast<Form_pg_class>(GETSTRUCT(row))->relowner,
                          is_default ? make_empty_acl() : DatumGetAclP(list), nullptr};

    for (int index = 0; index < ACL_NUM(privileges.granted); ++index) {
        AclItem item = ACL_DAT(privileges.granted)[index];
        const AclMode excess = ACLITEM_GET_PRIVS(item) & ~allowed;
        if (item.ai_grantee == privileges.owner || excess == ACL_NO_RIGHTS)
            continue;
        ACLITEM_SET_PRIVS_GOPTIONS(item, excess, excess);
        privileges.kept =
            aclupdate(privileges.kept != nullptr ? privileges.kept : privileges.granted, &item,
                      ACL_MODECHG_DEL, privileges.owner, DROP_CASCADE);
    }
    return privileges;
}

// REVOKE would need the relation's name and its owner's rights. In an extension's script, it would
// also record the grants that remain as the extension's own, and dumps would then leave them out.
void write_privileges(Oid relid, const Privileges &privileges)
{
    Relation catalog = table_open(RelationRelationId, RowExclusiveLock);
    int column = Anum_pg_class_relacl;
    Datum value = PointerGetDatum(privileges.kept);
    bool is_null = false;
    CatalogTupleUpdate(catalog, &privileges.row->t_self,
                       heap_modify_tuple_by_cols(privileges.row, RelationGetDescr(catalog), 1,
                                                 &column, &value, &is_null));
    table_close(catalog, RowExclusiveLock);

    Oid *old_roles = nullptr;
    Oid *new_roles = nullptr;
    const int old_count = aclmembers(privileges.granted, &old_roles);
    const int new_count = aclmembers(privileges.kept, &new_roles);
    updateAclDependencies(RelationRelationId, relid, 0, privileges.owner, old_count, old_roles,
                          new_count, new_roles);
    CommandCounterIncrement();
}

void limit_privileges(Oid relid, AclMode allowed)
{
    if (read_privileges(relid, allowed).kept == nullptr)
        return;

    // This keeps VACUUM away from the catalog's row, and lets draws go on.
    LockRelationOid(relid, ShareUpdateExclusiveLock);
    if (const Privileges privileges = read_privileges(relid, allowed); privileges.kept != nullptr) {
        write_privileges(relid, privileges);
        ereport(NOTICE, errmsg("privileges to change \"%s\" were taken back", get_rel_name(relid)),
                errdetail("It belongs to pg_snowflake, and other roles may only read it."));
    }
}

} // namespace

SQL_FUNCTION(take_back_grants)
{
    triggering_statement(fcinfo);
    limit_privileges(dumped_relation(ceiling_sequence_name), ACL_SELECT);
    limit_privileges(attachment_table(), ACL_SELECT);
    // The view's trigger inserts with its caller's rights, so INSERT on the view gives nothing.
    limit_privileges(extension_relation(install_schema(), attachment_table_name),
                     ACL_SELECT | ACL_INSERT);
    PG_RETURN_VOID();
}
