// Letting the dumps of release 1.0 restore. Two kinds of statement in them no longer have anything
// to act on, and PostgreSQL would refuse them, so an event trigger leaves them with no action.

#include "pg/catalog.h"
#include "pg/function.h"
#include "pg/spi.h"
#include "segment/remote/attachment.h"

extern "C" {
#include "catalog/namespace.h"
#include "parser/parse_func.h"
}

using namespace snowflake;

namespace
{

// With --disable-triggers, a dump puts DISABLE TRIGGER ALL and ENABLE TRIGGER ALL around the rows
// of segment_attachment. That is now a view, whose trigger has to stay on to take the rows.
bool switches_view_triggers(const AlterTableStmt *statement)
{
    if (list_length(statement->cmds) != 1)
        return false;
    const AlterTableType action = linitial_node(AlterTableCmd, statement->cmds)->subtype;
    return (action == AT_DisableTrigAll || action == AT_EnableTrigAll) &&
           strcmp(statement->relation->relname, attachment_table_name) == 0 &&
           RangeVarGetRelid(statement->relation, NoLock, true) ==
               extension_relation(install_schema(), attachment_table_name);
}

bool was_internal_function(std::string_view name)
{
    constexpr std::string_view prefix = "snowflake_adoption_";
    return name.substr(0, prefix.size()) == prefix || name == "segment_park" ||
           name == "segment_keep_parked" || name == "segment_forget_dropped" ||
           name == "segment_guard_truncate";
}

// After GRANT or REVOKE ON ALL FUNCTIONS, a dump has a statement for each of 1.0's internal ones.
bool is_about_retired_function(const GrantStmt *statement)
{
    if (list_length(statement->objects) != 1 || !IsA(linitial(statement->objects), ObjectWithArgs))
        return false;
    auto *function = linitial_node(ObjectWithArgs, statement->objects);
    return list_length(function->objname) == 2 &&
           was_internal_function(strVal(lsecond(function->objname))) &&
           get_namespace_oid(strVal(linitial(function->objname)), true) == install_schema() &&
           !OidIsValid(LookupFuncWithArgs(OBJECT_ROUTINE, function, true));
}

} // namespace

SQL_FUNCTION(accept_old_dump)
{
    Node *statement = triggering_statement(fcinfo);
    if (IsA(statement, AlterTableStmt)) {
        if (auto *alter = castNode(AlterTableStmt, statement); switches_view_triggers(alter))
            alter->cmds = NIL;
    } else if (IsA(statement, GrantStmt)) {
        if (auto *grant = castNode(GrantStmt, statement); is_about_retired_function(grant)) {
            // A list of functions may not be empty, but a list of schemas may. So make the
            // statement apply to all functions in no schema.
            grant->targtype = ACL_TARGET_ALL_IN_SCHEMA;
            grant->objects = NIL;
        }
    }
    PG_RETURN_VOID();
}
