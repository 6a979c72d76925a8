#include "bind/ddl.h"

#include "bind/bind.h"
#include "bind/ddl_targets.h"
#include "bind/dropping.h"
#include "bind/first_binding.h"
#include "bind/new_columns.h"
#include "bind/new_keys.h"
#include "bind/replacements.h"
#include "bind/rule.h"
#include "bind/snowflake_sequence.h"
#include "pg/function.h"
#include "pg/spi.h"
#include "pg/transaction.h"
#include "sequence/altering.h"
#include "sequence/cluster.h"
#include "sequence/keys/columns.h"
#include "sequence/open_sequence.h"

namespace snowflake
{
namespace
{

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

// For an event trigger at the end of an ALTER.
void guard_altered_sequences(Node *statement)
{
    follow_alter(statement);
    if (!IsBinaryUpgrade && has_bound_sequences()) {
        for_each_relation_of("pg_event_trigger_ddl_commands", [](Oid relid) {
            for_each_sequence(lappend_oid(getOwnedSequences(relid), relid), keep_guarded);
        });
    }
}

bool renames_column(Node *statement)
{
    return IsA(statement, RenameStmt) &&
           castNode(RenameStmt, statement)->renameType == OBJECT_COLUMN;
}

} // namespace

WatchedStatement *WatchedStatement::current_;

bool WatchedStatement::is_needed_for(Node *statement)
{
    switch (nodeTag(statement)) {
    case T_AlterDatabaseSetStmt:
    case T_AlterDomainStmt:
    case T_AlterSeqStmt:
    case T_AlterTableStmt:
    case T_CreateForeignTableStmt:
    case T_CreateSchemaStmt:
    case T_CreateSeqStmt:
    case T_CreateStmt:
    case T_IndexStmt:
    case T_RuleStmt:
        return true;
    case T_CreateTrigStmt:
        return castNode(CreateTrigStmt, statement)->whenClause != nullptr;
    case T_RenameStmt:
        return castNode(RenameStmt, statement)->renameType == OBJECT_TABLE ||
               renames_column(statement);
    case T_TruncateStmt:
        return castNode(TruncateStmt, statement)->restart_seqs;
    case T_DropStmt:
        return castNode(DropStmt, statement)->removeType == OBJECT_TABLE ||
               may_drop_extension(statement);
    default:
        return may_drop_extension(statement);
    }
}

void WatchedStatement::begin(Node *statement, bool is_subcommand)
{
    statement_ = statement;
    memory_ = CurrentMemoryContext;
    outer_ = current_;
    whole_ = is_subcommand && outer_ != nullptr ? outer_->whole_ : this;
    for (WatchedStatement *outer = outer_; outer != nullptr; outer = outer->outer_) {
        if (outer->has_lost_its_table())
            whole_ = outer;
    }

    if (IsA(statement, AlterDatabaseSetStmt))
        open_rule_to_owner(true);
    else if (may_drop_extension(statement))
        expect_drop(statement);
    else if (!XactReadOnly && !creating_extension && !IsBinaryUpgrade &&
             (!is_running_a_dump() || changes_a_type(statement)) &&
             (cluster_hooks == nullptr || !cluster_hooks->is_replaying()))
        look_before();
    current_ = this;
}

void WatchedStatement::end()
{
    current_ = outer_;
    open_rule_to_owner(false);
}

void WatchedStatement::note(List *&relations, Oid relid) const
{
    MemoryContext caller = MemoryContextSwitchTo(memory_);
    relations = lappend_oid(relations, relid);
    MemoryContextSwitchTo(caller);
}

// Whether a statement around this one checks the table. An event trigger runs in the middle of that
// statement, and would take its changes for the state before.
bool WatchedStatement::is_left_to_outer(Oid table) const
{
    return outer_ != nullptr &&
           (list_member_oid(outer_->change_.tables, table) || outer_->is_left_to_outer(table));
}

// A cluster may turn a new table into a shard, and create it again with statements of its own.
bool WatchedStatement::has_lost_its_table() const
{
    if (cluster_hooks == nullptr || !IsA(statement_, CreateStmt))
        return false;
    const char *name = get_rel_name(defined_table_);
    return name != nullptr &&
           strcmp(name, castNode(CreateStmt, statement_)->relation->relname) != 0;
}

// PostgreSQL changes a parse tree as it runs it, so all that is needed of it is read here.
void WatchedStatement::look_before()
{
    if (whole_ == this) {
        rule_ = rule_for_new_keys();
        has_bindings_ = serves_calls(Effect::reads);
        follows_keys_ = has_bindings_ || rule_.kind == Binding::snowflake || remembers_keys();
    }
    if (!whole_->follows_keys_)
        return;

    if (IsA(statement_, AlterSeqStmt))
        refuse_lower_maximum(*castNode(AlterSeqStmt, statement_));
    identity_originals_ = tables_copied_by(statement_, CREATE_TABLE_LIKE_IDENTITY);
    foreach_oid(original, tables_copied_by(statement_, 0))
        whole_->note(whole_->change_.originals, original);
    if (whole_ != this)
        return;

    foreach_oid(table, tables_changed_by(statement_)) {
        if (!is_left_to_outer(table))
            note(change_.tables, table);
    }
    if (const Oid partition = table_attached_by(statement_); OidIsValid(partition))
        note(change_.added_tables, partition);
    foreach_oid(table, list_concat(parents_named_by(statement_), change_.tables))
        remember_keys(table);

    if (has_bindings_)
        parents_at_risk_ = parents_at_risk(tables_removed_by(statement_));

    // A dropped table adds no other failure, and a table's new name would make its own look new.
    has_bindings_ &=
        !IsA(statement_, DropStmt) && (!IsA(statement_, RenameStmt) || renames_column(statement_));
    if (has_bindings_) {
        change_.failures_before = failures_in(change_.tables);
        defined_columns_ = columns_defined_by(statement_, defined_table_);
        defined_dependent_ = dependent_defined_by(statement_, defined_table_);
    }

    // Such an index takes inserts before the statement ends, and would outlast its error.
    if (has_bindings_ && IsA(statement_, IndexStmt) && castNode(IndexStmt, statement_)->concurrent)
        before_commit([](Datum) { check_early(); }, 0);
}

void WatchedStatement::relation_accessed(ObjectAccessType access, Oid relid)
{
    if (access == OAT_DROP)
        relation_dropped(relid);
    if (current_ == nullptr)
        return;

    WatchedStatement *whole = current_->whole_;
    const NodeTag command = nodeTag(current_->statement_);
    if (access == OAT_POST_CREATE && command == T_CreateSeqStmt) {
        whole->note(whole->created_sequences_, relid);
    } else if (access == OAT_POST_CREATE &&
               (command == T_CreateStmt || command == T_CreateForeignTableStmt)) {
        current_->note(current_->created_tables_, relid);
        if (!OidIsValid(whole->defined_table_))
            whole->defined_table_ = relid;
        whole->note(whole->change_.tables, relid);
        whole->note(whole->change_.added_tables, relid);
    } else if (access == OAT_POST_ALTER && command == T_AlterSeqStmt) {
        current_->note(current_->altered_, relid);
    } else if (access == OAT_TRUNCATE && command == T_TruncateStmt) {
        current_->note(current_->restarted_tables_, relid);
    }
}

// Once is enough: a statement changes the catalogs of all its tables before it rewrites the first.
void WatchedStatement::check_early()
{
    WatchedStatement *whole = current_ != nullptr ? current_->whole_ : nullptr;
    if (whole != nullptr && whole->has_bindings_ && !std::exchange(whole->is_checked_early_, true))
        refuse_new_failures(whole->change_, Doubts::ignore);
}

void WatchedStatement::succeeded()
{
    foreach_oid(table, restarted_tables_)
        altered_ = list_concat(altered_, getOwnedSequences(table));
    if (altered_ == NIL && !whole_->follows_keys_ && rule_.kind == Binding::none)
        return;

    CommandCounterIncrement();
    if (altered_ != NIL && can_bind())
        for_each_sequence(altered_, keep_guarded);
    foreach_oid(original, identity_originals_) {
        foreach_oid(table, created_tables_)
            bind_copied_identities(table, original);
    }
    if (whole_ == this)
        look_after();
}

void WatchedStatement::look_after()
{
    if (has_bindings_) {
        refuse_new_failures(change_, Doubts::warn);
        foreach_oid(table, change_.added_tables)
            refuse_native_range(table);
        warn_of_lookalikes(defined_table_, defined_columns_);
        if (defined_dependent_ != nullptr)
            warn_of_narrowing(defined_table_, defined_dependent_);
    }
    foreach_oid(parent, parents_at_risk_)
        warn_of_lost_partition(parent);

    // A new sequence can be a key's at once, through OWNED BY or a default that names it by text.
    if (follows_keys_) {
        foreach_oid(sequence, IsA(statement_, CreateSeqStmt) ? created_sequences_ : NIL)
            change_.tables =
                list_concat(change_.tables, tables_using(RelationRelationId, sequence));
        bind_new_keys(change_.tables, rule_);
    }
    if (rule_.kind == Binding::segment)
        for_each_sequence(created_sequences_, bind_new_segment);
}

// A table's rewrite would fail on the first ID, with an error that names no binding.
SQL_FUNCTION(check_rewrite)
{
    triggering_statement(fcinfo);
    WatchedStatement::check_early();
    if (cluster_hooks != nullptr)
        cluster_hooks->note_rewrite();
    PG_RETURN_VOID();
}

// This event trigger works without preloading too, and sees SET UNLOGGED, which no hook reports.
SQL_FUNCTION(keep_bound)
{
    guard_altered_sequences(triggering_statement(fcinfo));
    PG_RETURN_VOID();
}

} // namespace snowflake
