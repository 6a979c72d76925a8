// The triggers that keep attachments and their sequences in step. In a database that has no
// attachment, an event trigger only finds the table empty.

#include "pg/arguments.h"
#include "pg/stable_names.h"
#include "pg/triggers.h"
#include "segment/remote/attachment_table.h"
#include "segment/remote/parking.h"

extern "C" {
#include "utils/lsyscache.h"
}

using namespace snowflake;

namespace
{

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
    const List *attached = attached_sequences();
    for (int index = 0; index < list_length(attached); ++index) {
        const Oid relid = list_nth_oid(attached, index);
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
        // ALTER TABLE reaches the table's sequences, with SET UNLOGGED or an identity's options.
        const List *attached = attached_sequences_of(relid);
        for (int index = 0; index < list_length(attached); ++index)
            keep_parked(list_nth_oid(attached, index));
    }
}

} // namespace

SQL_FUNCTION(segment_keep_parked)
{
    triggering_statement(fcinfo);
    if (has_attachments())
        for_each_relation_of("pg_event_trigger_ddl_commands", check_altered);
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
