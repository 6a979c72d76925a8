#include "bind/ddl_targets.h"

#include "sequence/keys/catalogs.h"
#include "sequence/keys/columns.h"

namespace snowflake
{
namespace
{

// NIL if there is no such relation, for which the statement has its own error.
List *named(const RangeVar *name)
{
    const Oid relid = RangeVarGetRelid(name, NoLock, true);
    return OidIsValid(relid) ? lappend_oid(NIL, relid) : NIL;
}

// A composite type stands for the tables that are OF it.
List *with_descendants(const RangeVar *name)
{
    List *tables = NIL;
    foreach_oid(relid, named(name)) {
        if (get_rel_relkind(relid) != RELKIND_COMPOSITE_TYPE)
            return name->inh ? find_all_inheritors(relid, NoLock, nullptr)
                             : lappend_oid(NIL, relid);
        for_each_link({TypeRelationId, get_rel_type_id(relid), 0}, Towards::dependents,
                      [&](const ObjectAddress &other, char) {
                          if (other.classId == RelationRelationId && other.objectSubId == 0)
                              tables = lappend_oid(tables, other.objectId);
                      });
    }
    return tables;
}

// Whether a new column can have nothing to do with a key, like most. That spares the check of its
// table, which is slow if all other tables reference it.
bool is_plain(const ColumnDef &column)
{
    foreach_ptr(Constraint, constraint, column.constraints) {
        if (constraint->contype != CONSTR_NULL && constraint->contype != CONSTR_NOTNULL &&
            !(constraint->contype == CONSTR_DEFAULT && constraint->raw_expr != nullptr &&
              IsA(constraint->raw_expr, A_Const)))
            return false;
    }
    // A domain can have a default, and serial is no type.
    const Oid type = LookupTypeNameOid(nullptr, column.typeName, true);
    return OidIsValid(type) && type < FirstNormalObjectId;
}

bool concerns_keys(const AlterTableCmd &command)
{
    switch (command.subtype) {
    case AT_AddColumn:
        return !is_plain(*castNode(ColumnDef, command.def));
    case AT_AddConstraint:
    case AT_AddIdentity:
    case AT_AddInherit:
    case AT_AlterColumnType:
    case AT_AlterConstraint:
    case AT_ColumnDefault:
    case AT_DropColumn:
    case AT_DropConstraint:
    case AT_DropIdentity:
        return true;
    default:
        return sets_expression(command);
    }
}

List *tables_altered_by(const AlterTableStmt &statement)
{
    foreach_ptr(AlterTableCmd, command, statement.cmds) {
        if (concerns_keys(*command))
            return with_descendants(statement.relation);
    }
    return NIL;
}

List *new_owner_in(const List *options)
{
    foreach_ptr(DefElem, option, options) {
        const List *column =
            strcmp(option->defname, "owned_by") == 0 ? defGetQualifiedName(option) : NIL;
        if (const int parts = list_length(column); parts > 1)
            return named(makeRangeVarFromNameList(list_truncate(list_copy(column), parts - 1)));
    }
    return NIL;
}

bool has_expression(const IndexStmt &index)
{
    foreach_ptr(IndexElem, part, index.indexParams) {
        if (part->expr != nullptr)
            return true;
    }
    return index.whereClause != nullptr;
}

const CreateStmt *as_creation(Node *statement)
{
    return IsA(statement, CreateStmt) || IsA(statement, CreateForeignTableStmt)
               ? reinterpret_cast<CreateStmt *>(statement)
               : nullptr;
}

const AlterTableCmd *find_command(Node *statement, AlterTableType type)
{
    foreach_ptr(AlterTableCmd, command,
                IsA(statement, AlterTableStmt) ? castNode(AlterTableStmt, statement)->cmds : NIL) {
        if (command->subtype == type)
            return command;
    }
    return nullptr;
}

} // namespace

List *tables_changed_by(Node *statement)
{
    switch (nodeTag(statement)) {
    case T_AlterDomainStmt: {
        const TypeName *name =
            makeTypeNameFromNameList(castNode(AlterDomainStmt, statement)->typeName);
        const Oid domain = LookupTypeNameOid(nullptr, name, true);
        return OidIsValid(domain) ? tables_using_domain(domain) : NIL;
    }
    case T_AlterSeqStmt:
        return new_owner_in(castNode(AlterSeqStmt, statement)->options);
    case T_AlterTableStmt: {
        const Oid partition = table_attached_by(statement);
        return OidIsValid(partition) ? lappend_oid(NIL, partition)
                                     : tables_altered_by(*castNode(AlterTableStmt, statement));
    }
    case T_DropStmt: {
        const DropStmt *drop = castNode(DropStmt, statement);
        List *tables = NIL;
        foreach_ptr(List, name, drop->removeType == OBJECT_TABLE ? drop->objects : NIL)
            tables = list_concat(tables, named(makeRangeVarFromNameList(name)));
        return tables;
    }
    case T_IndexStmt: {
        const IndexStmt *index = castNode(IndexStmt, statement);
        return has_expression(*index) ? named(index->relation) : NIL;
    }
    case T_RenameStmt: {
        const RenameStmt *rename = castNode(RenameStmt, statement);
        return rename->renameType == OBJECT_TABLE ? named(rename->relation) : NIL;
    }
    default:
        return NIL;
    }
}

List *tables_copied_by(Node *statement, uint32 options)
{
    const CreateStmt *creation = as_creation(statement);
    List *tables = NIL;
    foreach_ptr(Node, element, creation != nullptr ? creation->tableElts : NIL) {
        if (IsA(element, TableLikeClause) &&
            (castNode(TableLikeClause, element)->options & options) == options)
            tables = list_concat(tables, named(castNode(TableLikeClause, element)->relation));
    }
    return tables;
}

List *parents_named_by(Node *statement)
{
    const CreateStmt *creation = as_creation(statement);
    List *tables = NIL;
    foreach_ptr(RangeVar, name, creation != nullptr ? creation->inhRelations : NIL)
        tables = list_concat(tables, named(name));
    return tables;
}

Oid table_attached_by(Node *statement)
{
    const AlterTableCmd *command = find_command(statement, AT_AttachPartition);
    return command != nullptr
               ? RangeVarGetRelid(castNode(PartitionCmd, command->def)->name, NoLock, true)
               : InvalidOid;
}

List *tables_removed_by(Node *statement)
{
    if (const AlterTableCmd *command = find_command(statement, AT_DetachPartition))
        return named(castNode(PartitionCmd, command->def)->name);
    return IsA(statement, DropStmt) ? tables_changed_by(statement) : NIL;
}

bool changes_a_type(Node *statement)
{
    return find_command(statement, AT_AlterColumnType) != nullptr;
}

} // namespace snowflake
