#include "segment/remote/truncate_trigger.h"

#include "pg/extension_objects.h"
#include "pg/triggers.h"
#include "segment/remote/attachment_table.h"
#include "segment/remote/parking.h"

extern "C" {
#include "catalog/dependency.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "nodes/value.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
}

namespace snowflake
{
namespace
{

constexpr const char *trigger_name = "segment_repark";
constexpr const char *function_name = "segment_repark_truncated";

// The table that owns the sequence, if it can have the trigger.
Oid owning_table(Oid sequence)
{
    Oid table = InvalidOid;
    int32 column = 0;
    if (get_rel_relkind(sequence) != RELKIND_SEQUENCE ||
        (!sequenceIsOwned(sequence, DEPENDENCY_AUTO, &table, &column) &&
         !sequenceIsOwned(sequence, DEPENDENCY_INTERNAL, &table, &column)))
        return InvalidOid;
    const char kind = get_rel_relkind(table);
    return kind == RELKIND_RELATION || kind == RELKIND_PARTITIONED_TABLE ? table : InvalidOid;
}

// The table's trigger, unless another attached sequence needs it.
Oid trigger_only_for(Oid table, Oid sequence)
{
    return list_delete_oid(attached_sequences_of(table), sequence) == NIL
               ? get_trigger_oid(table, trigger_name, true)
               : InvalidOid;
}

Oid trigger_function()
{
    const Oid function = GetSysCacheOid3(
        PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(function_name),
        PointerGetDatum(buildoidvector(nullptr, 0)), ObjectIdGetDatum(install_schema()));
    if (!OidIsValid(function))
        elog(ERROR, "function %s() of extension \"pg_snowflake\" does not exist", function_name);
    return function;
}

} // namespace

void add_truncate_trigger(Oid sequence)
{
    const Oid table = owning_table(sequence);
    if (!OidIsValid(table))
        return;
    LockRelationOid(table, ShareRowExclusiveLock);
    if (owning_table(sequence) != table || OidIsValid(get_trigger_oid(table, trigger_name, true)))
        return;

    CreateTrigStmt *statement = makeNode(CreateTrigStmt);
    statement->trigname = pstrdup(trigger_name);
    statement->funcname = lappend(NIL, makeString(pstrdup(function_name)));
    statement->timing = TRIGGER_TYPE_AFTER;
    statement->events = TRIGGER_TYPE_TRUNCATE;
    CreateTriggerFiringOn(statement, nullptr, table, InvalidOid, InvalidOid, InvalidOid,
                          trigger_function(), InvalidOid, nullptr, false, false,
                          TRIGGER_FIRES_ALWAYS);
    CommandCounterIncrement();
}

void remove_truncate_trigger(Oid sequence)
{
    const Oid table = owning_table(sequence);
    if (!OidIsValid(table) || !OidIsValid(trigger_only_for(table, sequence)))
        return;

    // Dropping a trigger needs this lock. Coming to it from a weaker one would deadlock with a
    // transaction that has read the table and goes on to write.
    LockRelationOid(table, AccessExclusiveLock);
    const ObjectAddress trigger{TriggerRelationId, trigger_only_for(table, sequence), 0};
    if (OidIsValid(trigger.objectId))
        performDeletion(&trigger, DROP_RESTRICT, 0);
}

} // namespace snowflake

SQL_FUNCTION(segment_repark_truncated)
{
    using namespace snowflake;

    const List *attached =
        attached_sequences_of(RelationGetRelid(trigger_call(fcinfo).tg_relation));
    for (int index = 0; index < list_length(attached); ++index)
        repark(list_nth_oid(attached, index));
    PG_RETURN_POINTER(nullptr);
}
