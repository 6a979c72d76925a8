// Letting the dumps of earlier releases restore. Some statements in them name what has since
// changed or gone, and PostgreSQL would refuse them, so an event trigger rewrites them.

#include "pg/catalog.h"
#include "pg/function.h"
#include "segment/remote/attachment.h"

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

// Release 1.0 kept its internal functions in the install schema.
bool was_internal_in_1_0(std::string_view name)
{
    constexpr std::string_view prefix = "snowflake_adoption_";
    return name.substr(0, prefix.size()) == prefix || name == "segment_park" ||
           name == "segment_keep_parked" || name == "segment_forget_dropped" ||
           name == "segment_guard_truncate";
}

// After GRANT or REVOKE ON ALL FUNCTIONS, a dump has a statement for each internal one. Any release
// may rename or drop those.
bool is_about_retired_function(const GrantStmt *statement, Oid internal_schema)
{
    if (list_length(statement->objects) != 1 || !IsA(linitial(statement->objects), ObjectWithArgs))
        return false;
    auto *function = linitial_node(ObjectWithArgs, statement->objects);
    if (list_length(function->objname) != 2)
        return false;
    const Oid schema = get_namespace_oid(strVal(linitial(function->objname)), true);
    const bool is_internal =
        schema == internal_schema ||
        (was_internal_in_1_0(strVal(lsecond(function->objname))) && schema == install_schema());
    return is_internal && !OidIsValid(LookupFuncWithArgs(OBJECT_ROUTINE, function, true));
}

// Some functions have gained a last argument, which is always a boolean with a default.
void add_new_argument(const GrantStmt *statement)
{
    if (statement->targtype != ACL_TARGET_OBJECT ||
        (statement->objtype != OBJECT_FUNCTION && statement->objtype != OBJECT_ROUTINE))
        return;
    foreach_ptr(ObjectWithArgs, function, statement->objects) {
        if (function->args_unspecified ||
            OidIsValid(LookupFuncWithArgs(OBJECT_ROUTINE, function, true)))
            continue;
        ObjectWithArgs longer = *function;
        longer.objargs = lappend(list_copy(function->objargs), makeTypeNameFromOid(BOOLOID, -1));
        longer.objfuncargs = NIL;
        if (is_own_object(ProcedureRelationId, LookupFuncWithArgs(OBJECT_FUNCTION, &longer, true)))
            *function = longer;
    }
}

void accept_old_dump(Node *statement, Oid internal_schema)
{
    if (IsA(statement, AlterTableStmt)) {
        if (auto *alter = castNode(AlterTableStmt, statement); switches_view_triggers(alter))
            alter->cmds = NIL;
    } else if (IsA(statement, GrantStmt)) {
        auto *grant = castNode(GrantStmt, statement);
        add_new_argument(grant);
        if (is_about_retired_function(grant, internal_schema)) {
            // A list of functions may not be empty, but a list of schemas may. So make the
            // statement apply to all functions in no schema.
            grant->targtype = ACL_TARGET_ALL_IN_SCHEMA;
            grant->objects = NIL;
        }
    }
}

} // namespace

SQL_FUNCTION(accept_old_dump)
{
    accept_old_dump(triggering_statement(fcinfo), get_func_namespace(fcinfo->flinfo->fn_oid));
    PG_RETURN_VOID();
}
