#include "segment/remote/triggers.h"

#include "pg/catalog.h"
#include "pg/function.h"
#include "pg/spi.h"
#include "segment/remote/attachment.h"
#include "sequence/altering.h"
#include "sequence/cluster.h"
#include "sequence/keys/columns.h"
#include "sequence/open_sequence.h"

namespace snowflake
{
namespace
{

constexpr const char *trigger_name = "segment_repark";
constexpr const char *function_name = "segment_repark_truncated";

// The table that owns the sequence, if it can have the trigger.
Oid owning_table(Oid sequence)
{
    const Oid table = owning_column(sequence).objectId;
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
    const Oid function = find_function(install_schema(), function_name, {});
    if (!OidIsValid(function))
        elog(ERROR, "function %s() of extension \"pg_snowflake\" does not exist", function_name);
    return function;
}

bool is_parked(Oid relid)
{
    const OpenSequence sequence = OpenSequence::open(relid);
    const bool result = sequence.is_parked();
    sequence.close();
    return result;
}

void keep_parked(Oid relid)
{
    if (!is_parked(relid))
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("sequence %s is attached to remote stores", shown_name(relid)),
                errdetail("Its INCREMENT and CYCLE cannot change, and it must stay logged."),
                errhint("Call segment_detach() first."));
    repark(relid);
}

// A restore with --disable-triggers loads the table of attachments without parking the sequences.
// The ALTER TABLE that enables the trigger again is the chance to park them.
void park_all()
{
    foreach_oid(relid, attached_sequences()) {
        if (get_rel_relkind(relid) == RELKIND_SEQUENCE && !is_parked(relid))
            park(relid);
    }
}

void check_altered(Oid relid)
{
    if (relid == attachment_table()) {
        park_all();
    } else if (is_attached(relid)) {
        keep_parked(relid);
    } else {
        // ALTER TABLE reaches the table's sequences, with an identity's options.
        foreach_oid(sequence, attached_sequences_of(relid))
            keep_parked(sequence);
    }
}

// Citus copies a sequence's increment to a worker, but not its attachment. It alters each sequence
// and table that it has created there, and an error then fails the command that distributes them.
void refuse_parked_copy(Oid relid)
{
    foreach_oid(sequence, lappend_oid(getOwnedSequences(relid), relid)) {
        if (get_rel_relkind(sequence) == RELKIND_SEQUENCE && is_parked(sequence))
            ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                    errmsg("cannot distribute sequence %s, which is attached to remote stores",
                           shown_name(sequence)),
                    errhint("Call segment_detach() first. If Citus refuses that, turn "
                            "citus.enable_ddl_propagation off for the call."));
    }
}

// The sequence that the statement gives to another table, or InvalidOid.
Oid sequence_given_away(Node *statement)
{
    if (!IsA(statement, AlterSeqStmt))
        return InvalidOid;
    const AlterSeqStmt *alter = castNode(AlterSeqStmt, statement);
    foreach_ptr(DefElem, option, alter->options) {
        if (strcmp(option->defname, "owned_by") == 0)
            return RangeVarGetRelid(alter->sequence, NoLock, true);
    }
    return InvalidOid;
}

void check_alter_statement(Node *statement)
{
    if (cluster_hooks != nullptr && cluster_hooks->is_replaying())
        for_each_relation_of("pg_event_trigger_ddl_commands", refuse_parked_copy);
    if (has_attachments()) {
        follow_alter(statement);
        for_each_relation_of("pg_event_trigger_ddl_commands", check_altered);
        if (const Oid sequence = sequence_given_away(statement); is_attached(sequence))
            add_truncate_trigger(sequence);
    }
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

SQL_FUNCTION(segment_repark_truncated)
{
    foreach_oid(sequence, attached_sequences_of(RelationGetRelid(trigger_call(fcinfo).tg_relation)))
        repark(sequence);
    PG_RETURN_POINTER(nullptr);
}

SQL_FUNCTION(segment_keep_parked)
{
    check_alter_statement(triggering_statement(fcinfo));
    PG_RETURN_VOID();
}

SQL_FUNCTION(segment_forget_dropped)
{
    triggering_statement(fcinfo);
    if (has_attachments()) {
        for_each_relation_of("pg_event_trigger_dropped_objects", [](Oid relid) {
            if (is_attached(relid))
                delete_attachment(relid);
        });
    }
    PG_RETURN_VOID();
}

// For the rows that a restore or a subscription writes.
SQL_FUNCTION(segment_park)
{
    const TriggerData &call = trigger_call(fcinfo);
    if (RelationGetRelid(call.tg_relation) != attachment_table() ||
        !TRIGGER_FIRED_FOR_ROW(call.tg_event))
        ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
                errmsg("this function is only for the rows of table %s", attachment_table_name));
    park(sequence_of_row(call.tg_relation, TRIGGER_FIRED_BY_UPDATE(call.tg_event)
                                               ? call.tg_newtuple
                                               : call.tg_trigtuple));
    PG_RETURN_POINTER(nullptr);
}

// The triggers of a database that is still at 1.0 call this.
SQL_FUNCTION(segment_repark)
{
    repark(sequence_argument(fcinfo));
    PG_RETURN_VOID();
}

} // namespace snowflake
