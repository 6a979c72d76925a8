// Giving a worker's copy of a sequence the binding that a label has brought. README.md has the
// rules.

#include "bind/bind.h"
#include "bind/synchronization.h"
#include "citus/carried.h"
#include "citus/citus.h"
#include "citus/metadata.h"
#include "pg/spi.h"
#include "pg/transaction.h"
#include "sequence/keys/catalogs.h"
#include "sequence/keys/columns.h"
#include "snowflake/generator.h"
#include "snowflake/position.h"

namespace snowflake::citus
{
namespace
{

// Citus lets a copy's range end one value after that of NodeValues.
NodeValues citus_range()
{
    NodeValues range(membership().group.value_or(0));
    ++range.max;
    return range;
}

void count_to(Oid relid, Position position)
{
    const OpenSequence sequence = OpenSequence::open(relid);
    pass_segment(sequence, position);
    sequence.close();
}

void set_limits(Oid sequence, int64 min, int64 max, bool restarts)
{
    run_command(psprintf("ALTER SEQUENCE %1$s MINVALUE %2$lld MAXVALUE %3$lld START %2$lld %4$s",
                         stable_name(sequence), static_cast<long long>(min),
                         static_cast<long long>(max), restarts ? "RESTART" : ""));
}

bool is_used_up(const SequenceState &state)
{
    return state.last_value > citus_range().max - Bookmark::longest_count;
}

void leave_range(Oid relid, const Carried &carried)
{
    const Layout &layout = carried.binding.layout;
    require_usable_layout(layout);
    if (binding_of(relid).kind != Binding::snowflake) {
        const SequenceState state = page_of(relid).first;
        set_limits(relid, 1, INT64_MAX, !state.is_called || is_used_up(state));
    }
    set_binding(relid, carried.binding, Origin::coordinator);

    // The coordinator may be further ahead than this node could go by itself.
    const OpenSequence sequence = OpenSequence::open(relid);
    if (is_within_takeover(layout, carried.highest))
        move_ids_above(layout, carried.highest);
    else
        continue_after(sequence, layout, carried.highest, true);
    // With this note, an unbinding looks at no keys, which would be a query on all nodes.
    note_first_id(sequence, carried.lowest);
    sequence.close();
}

void return_to_range(Oid relid)
{
    const Bookmark count = page_of(relid).second.value_or(Bookmark::unknown());
    set_binding(relid, {}, Origin::coordinator);
    set_limits(relid, citus_range().min, citus_range().max, true);
    count_to(relid, {count.last_value, count.is_called});
}

// Keeps a copy that counts in its range from the values that were given before.
void keep_clear(Oid relid, const Carried &carried)
{
    if (!page_of(relid).first.is_called && is_identity(relid) && OidIsValid(dropped_counts())) {
        const SequenceState dropped = page_of(dropped_counts()).first;
        count_to(relid, {dropped.last_value, dropped.is_called});
    }

    const SequenceState state = page_of(relid).first;
    if (state.last_value < citus_range().min || is_used_up(state) ||
        state.last_value + Bookmark::longest_count < carried.lowest ||
        state.last_value - Bookmark::longest_count > carried.highest)
        return;
    ereport(WARNING, errmsg("sequence %s gives no more values on this node", shown_name(relid)),
            errdetail("The values that Citus has set aside for the node lie among its IDs."),
            errhint("Insert through another node, or bind the sequence again."));
    count_to(relid, {citus_range().max, true});
}

// Any role can pose as Citus here, so a label gives it no right to another's sequence.
void follow(Oid sequence, const Carried &carried)
{
    const Binding old = binding_of(sequence);
    if (!object_ownercheck(RelationRelationId, sequence, GetUserId())) {
        if (old == carried.binding)
            return;
        ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
                errmsg("must be owner of sequence %s to bind its copy on a Citus worker",
                       shown_name(sequence)),
                errhint("Make the call as a role that owns both the table and the sequence."));
    }

    if (carried.binding.kind == Binding::snowflake) {
        if (!(old == carried.binding))
            leave_range(sequence, carried);
        return;
    }
    if (old.kind == Binding::snowflake)
        return_to_range(sequence);
    set_binding(sequence, carried.binding, Origin::coordinator);
    keep_clear(sequence, carried);
}

void follow_label(const ObjectAddress &column)
{
    const std::optional<Carried> carried = Carried::of(column);
    const auto number = static_cast<AttrNumber>(column.objectSubId);
    foreach_oid(sequence, carried ? column_sequences(column.objectId, number) : NIL)
        follow(sequence, *carried);
}

// The sequence that Citus is confining to its node's range, if the statement does that. It runs
// such a statement with a dash for its text.
Oid confined_by(Node *statement, const char *source)
{
    return IsA(statement, AlterSeqStmt) && strcmp(source, "-") == 0
               ? RangeVarGetRelid(castNode(AlterSeqStmt, statement)->sequence, NoLock, false)
               : InvalidOid;
}

} // namespace

bool lets_worker_run(Node *statement, const char *source)
{
    const Oid sequence = confined_by(statement, source);
    return !OidIsValid(sequence) || binding_of(sequence).kind != Binding::snowflake;
}

// A new table's labels come before its sequences are owned and confined, so they are followed once
// more at the end. A shard gets them too, but would only bring an old copy of them.
void after_workers_statement(Node *statement)
{
    const ObjectAddress column = column_labelled_by(statement);
    if (!OidIsValid(column.objectId) || count_placements(column.objectId) > 0)
        return;
    CommandCounterIncrement();
    follow_label(column);
    before_commit(
        [](Datum table) {
            PushActiveSnapshot(GetTransactionSnapshot());
            for_each_attribute(DatumGetObjectId(table), [](const FormData_pg_attribute &each) {
                follow_label({RelationRelationId, each.attrelid, each.attnum});
            });
            PopActiveSnapshot();
        },
        ObjectIdGetDatum(column.objectId));
}

// Citus drops a worker's tables whenever it sends the metadata again, and their identities with
// them. The new ones would start over.
void relation_dropped_on_worker(Oid relid)
{
    const Binding binding =
        get_rel_relkind(relid) == RELKIND_SEQUENCE ? binding_of(relid) : Binding{};
    if (binding.kind == Binding::none || !is_identity(relid) || !OidIsValid(dropped_counts()))
        return;
    const auto [state, bookmark] = last_page_of(relid, binding);
    const bool is_bookmarked = binding.kind == Binding::snowflake && bookmark;
    const Position count = is_bookmarked ? Position{bookmark->last_value, bookmark->is_called}
                                         : Position{state.last_value, state.is_called};
    if (count.is_called && count.last_value < citus_range().max - Bookmark::longest_count)
        count_to(dropped_counts(), count);
}

} // namespace snowflake::citus
