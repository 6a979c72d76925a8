#include "sequence/altering.h"

#include "pg/spi.h"
#include "sequence/keys/columns.h"
#include "sequence/label.h"
#include "sequence/old_files.h"

namespace snowflake
{
namespace
{

bool is_unlogged(Oid relid)
{
    return get_rel_persistence(relid) == RELPERSISTENCE_UNLOGGED;
}

bool must_stay_logged(Oid relid)
{
    return is_set_up_for_stores(relid) || binding_of(relid).kind != Binding::none ||
           has_segment_default(relid);
}

bool has_restart(const List *options)
{
    foreach_ptr(DefElem, option, options) {
        if (strcmp(option->defname, "restart") == 0)
            return true;
    }
    return false;
}

void follow_command(const AlterTableCmd &command, Oid relid, Oid sequence)
{
    if (command.subtype == AT_SetIdentity && has_restart(castNode(List, command.def)) &&
        owning_column(sequence).objectSubId == get_attnum(relid, command.name))
        note_restart(sequence);

    if (command.subtype == AT_SetUnLogged && relid == sequence && must_stay_logged(sequence))
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("sequence %s must stay logged", shown_name(sequence)),
                errdetail("pg_snowflake gives its values, and a crash would restart it."),
                errhint("Make only its table unlogged. Or first undo its binding, its attachment "
                        "and the defaults that call a segment_ function on it."));

    // This rewrites an unlogged table's sequences even if they are logged already.
    if (command.subtype == AT_SetLogged)
        note_rewrite(sequence);
}

} // namespace

void follow_alter(Node *statement)
{
    const bool is_of_table = IsA(statement, AlterTableStmt);
    if (IsBinaryUpgrade || !(is_of_table || IsA(statement, AlterSeqStmt)))
        return;
    // The statement holds the lock, unless IF EXISTS has found nothing.
    const Oid relid = RangeVarGetRelid(is_of_table ? castNode(AlterTableStmt, statement)->relation
                                                   : castNode(AlterSeqStmt, statement)->sequence,
                                       NoLock, true);
    if (!OidIsValid(relid))
        return;
    if (!is_of_table && has_restart(castNode(AlterSeqStmt, statement)->options))
        note_restart(relid);

    const bool is_sequence = get_rel_relkind(relid) == RELKIND_SEQUENCE;
    foreach_oid(sequence, is_sequence ? lappend_oid(NIL, relid) : getOwnedSequences(relid)) {
        foreach_ptr(AlterTableCmd, command,
                    is_of_table ? castNode(AlterTableStmt, statement)->cmds : NIL)
            follow_command(*command, relid, sequence);
        if (is_unlogged(sequence) && must_stay_logged(sequence))
            log_sequence_of_unlogged_table(sequence);
    }
}

bool is_set_up_for_stores(Oid relid)
{
    HeapTuple row = SearchSysCacheCopy1(SEQRELID, ObjectIdGetDatum(relid));
    return row != nullptr &&
           reinterpret_cast<Form_pg_sequence>(GETSTRUCT(row))->seqincrement == parked_increment;
}

void log_sequence_of_unlogged_table(Oid relid)
{
    const Oid table = owning_column(relid).objectId;
    if (OidIsValid(table) && is_unlogged(table) && is_unlogged(relid)) {
        make_sequence_logged(relid);
        CommandCounterIncrement();
    }
}

} // namespace snowflake
