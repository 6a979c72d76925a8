// Keeping from other roles what would give them power over every role's IDs.
//
// GRANT ... ON ALL SEQUENCES, ALL TABLES or ALL FUNCTIONS IN SCHEMA, default privileges, and
// scripts that change every owner reach the extension's objects along with the application's.

#include "pg/catalog.h"
#include "pg/function.h"
#include "segment/remote/attachment.h"
#include "snowflake/database_ceiling.h"

using namespace snowflake;

namespace
{

// Where the privileges of a schema, a function, a relation or a column are kept.
struct Place {
    Oid catalog;
    SysCacheIdentifier cache;
    int column;
};

Place place_of(const ObjectAddress &object)
{
    if (object.classId == NamespaceRelationId)
        return {NamespaceRelationId, NAMESPACEOID, Anum_pg_namespace_nspacl};
    if (object.classId == ProcedureRelationId)
        return {ProcedureRelationId, PROCOID, Anum_pg_proc_proacl};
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
    const auto cache = static_cast<SysCacheIdentifier>(get_object_catcache_oid(object.classId));
    bool is_null = false;
    return DatumGetObjectId(SysCacheGetAttr(cache, copy_row(cache, object.objectId),
                                            get_object_attnum_owner(object.classId), &is_null));
}

struct Privileges {
    HeapTuple row;
    Acl *granted;
    Acl *kept; // the same pointer if all that is granted is allowed
};

// The privileges and grant options that `list` has for the item's grantee and grantor.
AclMode rights_in(const Acl *list, const AclItem &item)
{
    for (int index = 0; list != nullptr && index < ACL_NUM(list); ++index) {
        const AclItem &other = ACL_DAT(list)[index];
        if (other.ai_grantee == item.ai_grantee && other.ai_grantor == item.ai_grantor)
            return ACLITEM_GET_RIGHTS(other);
    }
    return ACL_NO_RIGHTS;
}

// Every role may have `allowed`, and keep what it has in `earlier`.
Privileges read_privileges(const ObjectAddress &object, AclMode allowed,
                           const Acl *earlier = nullptr)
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
        const AclMode excess = ACLITEM_GET_RIGHTS(item) & ~rights_in(earlier, item) & ~allowed &
                               ~ACL_GRANT_OPTION_FOR(allowed);
        if (item.ai_grantee != owner && excess != ACL_NO_RIGHTS) {
            ACLITEM_SET_RIGHTS(item, excess);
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

// The functions that need a grant which names them, and their privileges before the statement
// `noted_for`.
struct GuardedFunction {
    const char *name;
    Acl *earlier;

    ObjectAddress address() const { return {ProcedureRelationId, own_function(name), 0}; }
};

std::array<GuardedFunction, 3> guarded_functions{
    {{"snowflake_advance", nullptr}, {"snowflake_rewind", nullptr}, {"segment_repark", nullptr}}};
const Node *noted_for;

bool grants_on_all_functions(const Node *statement)
{
    if (IsA(statement, CreateSchemaStmt)) {
        foreach_ptr(Node, element,
                    castNode(CreateSchemaStmt, const_cast<Node *>(statement))->schemaElts) {
            if (grants_on_all_functions(element))
                return true;
        }
    }
    const auto *grant = reinterpret_cast<const GrantStmt *>(statement);
    return IsA(statement, GrantStmt) && grant->targtype == ACL_TARGET_ALL_IN_SCHEMA &&
           (grant->objtype == OBJECT_FUNCTION || grant->objtype == OBJECT_ROUTINE);
}

void note_function_privileges(const Node *statement)
{
    noted_for = nullptr;
    for (GuardedFunction &function : guarded_functions) {
        const ObjectAddress object = function.address();
        const Acl *granted = OidIsValid(object.objectId)
                                 ? read_privileges(object, ACL_NO_RIGHTS).granted
                                 : make_empty_acl();
        auto *copy = static_cast<Acl *>(MemoryContextAlloc(TopMemoryContext, ACL_SIZE(granted)));
        memcpy(copy, granted, ACL_SIZE(granted));
        if (function.earlier != nullptr)
            pfree(function.earlier);
        function.earlier = copy;
    }
    noted_for = statement;
}

void limit_function_privileges()
{
    for (const GuardedFunction &function : guarded_functions) {
        const ObjectAddress object = function.address();
        if (!OidIsValid(object.objectId))
            continue;
        const Privileges privileges = read_privileges(object, ACL_NO_RIGHTS, function.earlier);
        if (privileges.kept == privileges.granted)
            continue;
        write_privileges(object, privileges);
        ereport(NOTICE,
                errmsg("%s was left out of the grant", getObjectDescription(&object, false)),
                errdetail("It can move every role's IDs, so it needs a grant that names it."));
    }
}

// Whoever owns a function of ours can replace it, and so run code in a superuser's commands. So the
// statement gets the extension's owner in place of an ordinary role, and a script can go on.
void keep_owner(const ObjectAddress &object, RoleSpec *&new_owner)
{
    if (!OidIsValid(object.objectId) || !is_own_object(object.classId, object.objectId) ||
        superuser_arg(get_rolespec_oid(new_owner, false)) ||
        (object.classId == RelationRelationId &&
         object.objectId == dumped_relation("segment_shared")))
        return;
    new_owner = makeNode(RoleSpec);
    new_owner->roletype = ROLESPEC_CSTRING;
    new_owner->rolename = GetUserNameFromId(extension_owner(), false);
    ereport(NOTICE,
            errmsg("%s stays with the owner of pg_snowflake", getObjectDescription(&object, false)),
            errdetail("Its owner would have power over every role's IDs."));
}

// This takes no lock, since the command's own would then be an upgrade, which can deadlock.
ObjectAddress object_of(const AlterOwnerStmt *statement)
{
    Node *name = statement->object;
    if (statement->objectType == OBJECT_SCHEMA)
        return {NamespaceRelationId, get_namespace_oid(strVal(name), true), 0};
    if (statement->objectType == OBJECT_TYPE)
        return {TypeRelationId,
                LookupTypeNameOid(nullptr, makeTypeNameFromNameList(castNode(List, name)), true),
                0};
    return {ProcedureRelationId,
            LookupFuncWithArgs(statement->objectType, castNode(ObjectWithArgs, name), true), 0};
}

void keep_owner(const AlterTableStmt *statement)
{
    foreach_ptr(AlterTableCmd, command, statement->cmds) {
        if (command->subtype == AT_ChangeOwner)
            keep_owner({RelationRelationId, RangeVarGetRelid(statement->relation, NoLock, true), 0},
                       command->newowner);
    }
}

void guard_own_objects(Node *statement)
{
    if (IsA(statement, AlterOwnerStmt)) {
        auto *alter = castNode(AlterOwnerStmt, statement);
        keep_owner(object_of(alter), alter->newowner);
    } else if (IsA(statement, AlterTableStmt)) {
        keep_owner(castNode(AlterTableStmt, statement));
    } else if (grants_on_all_functions(statement)) {
        note_function_privileges(statement);
    }
}

void take_back_grants(const Node *statement, Oid internal_schema)
{
    // A catalog of an earlier release has no trigger that notes the earlier privileges.
    if (statement == noted_for && grants_on_all_functions(statement))
        limit_function_privileges();
    limit_privileges({NamespaceRelationId, internal_schema, 0}, ACL_USAGE);
    limit_relation_privileges(dumped_relation(ceiling_sequence_name), ACL_SELECT);
    limit_relation_privileges(attachment_table(), ACL_SELECT);
    // The view's trigger inserts with its caller's rights, so INSERT on the view gives nothing.
    limit_relation_privileges(extension_relation(install_schema(), attachment_table_name),
                              ACL_SELECT | ACL_INSERT);
}

} // namespace

SQL_FUNCTION(guard_own_objects)
{
    guard_own_objects(triggering_statement(fcinfo));
    PG_RETURN_VOID();
}

SQL_FUNCTION(take_back_grants)
{
    take_back_grants(triggering_statement(fcinfo), get_func_namespace(fcinfo->flinfo->fn_oid));
    PG_RETURN_VOID();
}
