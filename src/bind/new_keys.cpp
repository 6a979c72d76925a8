#include "bind/new_keys.h"

#include "bind/bind.h"
#include "bind/blockers.h"
#include "bind/new_columns.h"
#include "bind/replacements.h"
#include "pg/spi.h"
#include "pg/transaction_table.h"
#include "sequence/altering.h"
#include "sequence/keys/catalogs.h"
#include "sequence/keys/columns.h"
#include "sequence/keys/failures.h"
#include "snowflake/worker_id.h"

namespace snowflake
{
namespace
{

// What this transaction has seen before its statements.
struct OldSequence {
    Oid key;
    bool is_settled; // by the running statement, for all the partitions that share it
};
struct OldKey {
    ColumnPlace key;
    Oid sequence;
    Binding binding;
    bool is_attached;
};
TransactionTable<OldSequence> old_sequences;
TransactionTable<OldKey> old_keys;

// Calls visit(number, sequence) for each key.
template <typename Visit>
void for_each_key(Oid table, Visit visit)
{
    for_each_primary_key_column(table, [&](AttrNumber number) {
        foreach_oid(sequence, column_sequences(table, number)) {
            const FedColumn *fed = fed_column(table, number, sequence);
            if (fed != nullptr && !fed->has_segment_default && gets_plain_values(*fed, sequence))
                visit(number, sequence);
        }
    });
}

// The OIDs of the tables that the sequence feeds, apart from `tables` and the children of `table`.
List *other_tables(Oid sequence, Oid table, const List *tables)
{
    List *fed = NIL;
    foreach_ptr(const FedColumn, column, fed_columns(sequence))
        fed = lappend_oid(fed, column->table);
    return list_difference_oid(list_difference_oid(fed, tables),
                               find_all_inheritors(table, NoLock, nullptr));
}

bool is_key_in(const List *tables, Oid sequence)
{
    bool found = false;
    foreach_oid(table, tables)
        for_each_key(table, [&](AttrNumber, Oid its) { found |= its == sequence; });
    return found;
}

// A lease store counts even if the server has no lease at the moment. The lease will come, and the
// sequence must not be left native because of a short outage.
bool has_worker_id(const Layout &layout)
{
    return worker_source(snowflake_settings()) == WorkerSource::lease || current_worker(layout);
}

// Whether it gave values before this transaction, so that other columns may hold them already.
bool is_in_use(Oid relid)
{
    const OpenSequence sequence = OpenSequence::open(relid);
    const bool result = sequence.relation->rd_createSubid == InvalidSubTransactionId &&
                        read_sequence(sequence.relation).is_called;
    sequence.close_and_unlock();
    return result;
}

// For a hint. Without its layout, the call would give the sequence other IDs than were meant.
const char *call_that_binds(Oid relid, const Binding &binding)
{
    const char *name = quote_literal_cstr(shown_name(relid));
    if (binding.kind != Binding::snowflake)
        return psprintf("segment_bind(%s)", name);
    return psprintf("snowflake_bind(%s, '%s')", name, layout_name(binding.layout).data());
}

enum class Reason : uint8 { rule, predecessor };

// A sequence that is in use gets all the guesses, and a new one only that about columns. A key that
// follows a bound one needs no guess, and like a restored one no worker id.
Blockers try_to_bind(Oid relid, const Binding &binding, Reason reason)
{
    Blockers blockers;
    Origin origin = Origin::force;
    if (!can_bind()) {
        blockers.add("This database does not have pg_snowflake 1.1 or later.");
    } else if (!object_ownercheck(RelationRelationId, relid, GetUserId())) {
        blockers.add("It belongs to another role. Have that role bind it.");
    } else if (binding.kind == Binding::snowflake && reason == Reason::rule) {
        const Layout &layout = binding.layout;
        if (!has_worker_id(layout))
            blockers.add(psprintf("This server has no worker id for layout \"%s\". Set "
                                  "pg_snowflake.worker_id.",
                                  layout_name(layout).data()));
        else if (is_in_use(relid))
            origin = Origin::request;
        else
            foreach_ptr(const KeyFailure, failure, key_failures(relid, coming_ids(layout)))
                blockers.add(psprintf("%s %s", failure->problem, failure->remedy));
        if (origin == Origin::force)
            add_lookalike_blockers(relid, layout, blockers);
    }

    if (!blockers.has_any())
        blockers = try_change_binding(relid, binding, origin);
    if (!blockers.has_any())
        store_binding(relid, binding);
    return blockers;
}

// Returns whether it has bound the sequence.
bool bind_if_native(Oid relid, const Binding &binding, Reason reason)
{
    if (binding.kind == Binding::none || binding_of(relid).kind != Binding::none)
        return false;
    if (object_ownercheck(RelationRelationId, relid, GetUserId()))
        log_sequence_of_unlogged_table(relid);
    if (get_rel_persistence(relid) != RELPERSISTENCE_PERMANENT)
        return false;

    const Blockers blockers = try_to_bind(relid, binding, reason);
    if (blockers.has_any())
        ereport(reason == Reason::rule ? NOTICE : WARNING,
                errmsg("sequence %s stays native", shown_name(relid)),
                errdetail("%s", blockers.text()),
                blockers.are_all_guesses()
                    ? errhint("These are guesses. Mend those that are right, and call %s with "
                              "force => true.",
                              call_that_binds(relid, binding))
                    : errhint("Remove each of these blockers, and call %s.",
                              call_that_binds(relid, binding)));
    return !blockers.has_any();
}

// A schema that an extension has made holds that extension's work, such as the logs of pg_repack.
Binding binding_by_rule(Oid table, AttrNumber number, const Binding &rule)
{
    if (rule.kind != Binding::snowflake ||
        OidIsValid(getExtensionOfObject(NamespaceRelationId, get_rel_namespace(table))))
        return {};
    const Oid type = getBaseType(get_atttype(table, number));
    if (type == INT8OID)
        return rule;
    return {type == INT2OID || type == INT4OID ? Binding::segment : Binding::none, {}};
}

void bind_successor(Oid sequence, const OldKey &old, const List *other_tables)
{
    const char *name = shown_name(sequence);
    if (other_tables != NIL)
        ereport(WARNING, errmsg("sequence %s stays native", name),
                errdetail("It replaces a bound sequence, but also feeds table %s.",
                          shown_name(linitial_oid(other_tables))),
                errhint("To bind it for all of its tables, call %s.",
                        call_that_binds(sequence, old.binding)));
    else if (old.is_attached)
        ereport(WARNING, errmsg("sequence %s stays native", name),
                errdetail("It replaces a sequence that is attached to stores."),
                errhint("Call segment_attach() and segment_bind() for the new one."));
    else if (bind_if_native(sequence, old.binding, Reason::predecessor))
        ereport(NOTICE, errmsg("sequence %s is bound like the one that it replaces", name));
}

void bind_new_key(Oid table, AttrNumber number, Oid sequence, const List *tables,
                  const Binding &rule)
{
    const OldSequence *seen = old_sequences.find(sequence);
    if ((seen != nullptr && seen->is_settled) || binding_of(sequence).kind != Binding::none)
        return;
    const Binding ruled = seen == nullptr ? binding_by_rule(table, number, rule) : Binding{};

    // The rule decides if the key has changed its width, as from integer to bigint.
    const OldKey *old = old_keys.find(ColumnPlace::of(table, number));
    const bool is_successor = old != nullptr && old->sequence != sequence &&
                              old->binding.kind != Binding::none &&
                              (ruled.kind == Binding::none || ruled.kind == old->binding.kind);
    if (!is_successor && ruled.kind == Binding::none)
        return;

    old_sequences.put({sequence, true});
    const List *others = other_tables(sequence, table, tables);
    if (is_successor)
        bind_successor(sequence, *old, others);
    else if (!is_key_in(others, sequence))
        bind_if_native(sequence, ruled, Reason::rule);
}

} // namespace

void remember_keys(Oid table)
{
    AttrNumber bound_column = InvalidAttrNumber;
    for_each_key(table, [&](AttrNumber number, Oid sequence) {
        old_sequences.put({sequence, false});
        if (number == bound_column) // a column can own several sequences
            return;
        const Binding binding = binding_of(sequence);
        old_keys.put(
            {ColumnPlace::of(table, number), sequence, binding, is_set_up_for_stores(sequence)});
        if (binding.kind != Binding::none)
            bound_column = number;
    });
}

bool remembers_keys()
{
    return !old_keys.is_empty();
}

void bind_new_keys(const List *tables, const Binding &rule)
{
    foreach_oid(table, tables) {
        for_each_key(table, [&](AttrNumber number, Oid sequence) {
            bind_new_key(table, number, sequence, tables, rule);
        });
    }
}

void bind_copied_identities(Oid table, Oid original)
{
    foreach_oid(sequence, getOwnedSequences(original)) {
        if (!is_identity(sequence))
            continue;
        const auto number = static_cast<AttrNumber>(owning_column(sequence).objectSubId);
        const char *name = get_attname(original, number, false);
        foreach_oid(copy, column_sequences(table, get_attnum(table, name)))
            bind_if_native(copy, binding_of(sequence), Reason::predecessor);
    }
}

void bind_new_segment(Oid sequence)
{
    bind_if_native(sequence, {Binding::segment, {}}, Reason::rule);
}

} // namespace snowflake
