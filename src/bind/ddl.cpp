#include "bind/ddl.h"

#include "bind/bind.h"
#include "bind/calls.h"
#include "bind/new_keys.h"
#include "bind/replacements.h"
#include "bind/snowflake_sequence.h"
#include "pg/catalog.h"
#include "pg/function.h"
#include "pg/spi.h"
#include "sequence/altering.h"
#include "sequence/open_sequence.h"
#include "snowflake/database_ceiling.h"

namespace snowflake
{
namespace
{

bool adds_column(Node *statement)
{
    foreach_ptr(AlterTableCmd, command,
                IsA(statement, AlterTableStmt) ? castNode(AlterTableStmt, statement)->cmds : NIL) {
        if (command->subtype == AT_AddColumn)
            return true;
    }
    return false;
}

template <typename Visit>
void for_each_sequence(const List *relations, Visit visit)
{
    foreach_oid(relid, relations) {
        if (get_rel_relkind(relid) == RELKIND_SEQUENCE)
            visit(relid);
    }
}

// After DDL on a bound sequence, seals or parks it again, so that native nextval() still fails.
void keep_guarded(Oid relid)
{
    const Binding binding = binding_of(relid);
    if (binding.kind == Binding::snowflake) {
        const OpenSequence sequence = OpenSequence::open(relid);
        keep_sealed(sequence, binding.layout);
        if (sequence.rules.min > 1)
            continue_after(sequence, binding.layout, sequence.rules.min, false);
        sequence.close();
    } else if (binding.kind == Binding::segment) {
        repark(relid);
    }
}

bool is_ceiling(Oid relid)
{
    const char *name = get_rel_name(relid);
    return name != nullptr && strcmp(name, ceiling_sequence_name) == 0 &&
           is_own_object(RelationRelationId, relid);
}

} // namespace

WatchedStatement *WatchedStatement::current_;

bool WatchedStatement::is_needed_for(Node *statement)
{
    switch (nodeTag(statement)) {
    case T_AlterSeqStmt:
    case T_AlterTableStmt:
    case T_CreateForeignTableStmt:
    case T_CreateSchemaStmt:
    case T_CreateSeqStmt:
    case T_CreateStmt:
        return true;
    case T_TruncateStmt:
        return castNode(TruncateStmt, statement)->restart_seqs;
    case T_DropStmt:
        return castNode(DropStmt, statement)->removeType == OBJECT_EXTENSION;
    default:
        return false;
    }
}

void WatchedStatement::begin(Node *statement, bool is_subcommand)
{
    statement_ = statement;
    memory_ = CurrentMemoryContext;
    outer_ = std::exchange(current_, this);
    whole_ = is_subcommand && outer_ != nullptr ? outer_->whole_ : this;
}

void WatchedStatement::end()
{
    current_ = outer_;
}

void WatchedStatement::note(List *&relations, Oid relid) const
{
    MemoryContext caller = MemoryContextSwitchTo(memory_);
    relations = lappend_oid(relations, relid);
    MemoryContextSwitchTo(caller);
}

void WatchedStatement::relation_accessed(ObjectAccessType access, Oid relid)
{
    if (access == OAT_DROP && is_ceiling(relid))
        extension_dropped();
    if (current_ == nullptr)
        return;

    const NodeTag command = nodeTag(current_->statement_);
    if (access == OAT_POST_CREATE && command == T_CreateSeqStmt)
        current_->whole_->note(current_->whole_->created_, relid);
    else if (access == OAT_POST_ALTER && command == T_AlterSeqStmt)
        current_->note(current_->altered_, relid);
    else if (access == OAT_TRUNCATE && command == T_TruncateStmt)
        current_->note(current_->restarted_tables_, relid);
}

void WatchedStatement::succeeded()
{
    foreach_oid(table, restarted_tables_)
        altered_ = list_concat(altered_, getOwnedSequences(table));
    if (altered_ == NIL && created_ == NIL)
        return;

    CommandCounterIncrement();
    if (replacements())
        for_each_sequence(altered_, keep_guarded);
    for_each_sequence(created_, bind_if_wanted);

    // A new identity column has been filled with native values.
    if (created_ != NIL && adds_column(statement_))
        doubt_lastval();
}

// Called when the ceiling's sequence is about to be dropped. That happens whichever command drops
// the extension, and at this point the sequence still exists for the unbinding to use.
void WatchedStatement::extension_dropped()
{
    const List *bound = bound_sequences();
    if (bound == NIL)
        return;

    if (current_ != nullptr && IsA(current_->statement_, DropStmt) &&
        castNode(DropStmt, current_->statement_)->behavior == DROP_RESTRICT)
        ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
                errmsg("cannot drop extension pg_snowflake while sequences are bound"),
                errdetail("Sequence %s is one of them, and snowflake_keys() lists all.",
                          shown_name(linitial_oid(bound))),
                errhint("Call snowflake_unbind() for each. DROP ... CASCADE does that too, but it "
                        "also drops the defaults and views that use the extension."));

    ereport(NOTICE, errmsg_plural("drop unbinds %d sequence", "drop unbinds %d sequences",
                                  list_length(bound), list_length(bound)));
    for_each_sequence(bound, [](Oid relid) { set_binding(relid, {}); });
}

} // namespace snowflake

// This event trigger works without preloading too, and sees SET UNLOGGED, which no hook reports.
SQL_FUNCTION(keep_bound)
{
    using namespace snowflake;

    follow_alter(triggering_statement(fcinfo));
    if (!IsBinaryUpgrade && has_bound_sequences()) {
        for_each_relation_of("pg_event_trigger_ddl_commands", [](Oid relid) {
            for_each_sequence(lappend_oid(getOwnedSequences(relid), relid), keep_guarded);
        });
    }
    PG_RETURN_VOID();
}
