// Restoring a dump that release 1.0 made with --disable-triggers.
//
// Such a dump puts ALTER TABLE ... DISABLE TRIGGER ALL and ENABLE TRIGGER ALL around the rows of
// segment_attachment in the install schema. That is now a view, for which PostgreSQL refuses both,
// and whose trigger has to stay on to take the rows. So the two statements are left with no action.

#include "remote/attachment_table.h"
#include "server/extension_objects.h"
#include "server/triggers.h"

extern "C" {
#include "catalog/namespace.h"
}

using namespace snowflake;

namespace
{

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

} // namespace

SQL_FUNCTION(segment_accept_old_dump)
{
    Node *statement = triggering_statement(fcinfo);
    if (IsA(statement, AlterTableStmt) &&
        switches_view_triggers(castNode(AlterTableStmt, statement)))
        castNode(AlterTableStmt, statement)->cmds = NIL;
    PG_RETURN_VOID();
}
