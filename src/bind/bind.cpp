#include "bind/bind.h"

#include "bind/locking.h"
#include "bind/lone_insert.h"
#include "bind/snowflake_sequence.h"
#include "core/layout_text.h"
#include "pg/run_sql.h"
#include "pg/stable_names.h"
#include "segment/bound_sequences.h"
#include "segment/remote_ranges.h"
#include "sequence/key_columns.h"
#include "snowflake/checks.h"
#include "snowflake/position.h"

extern "C" {
#include "catalog/dependency.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
}

namespace snowflake
{
namespace
{

void add_column_blockers(const OpenSequence &sequence, const Layout &layout, Blockers &blockers)
{
    const List *rows = select_rows(
        psprintf("SELECT snowflake_internal.snowflake_bind_blockers('%u'::regclass, " INT64_FORMAT
                 "::bigint)",
                 sequence.relid(), layout.max_id()));
    for (int index = 0; index < list_length(rows); ++index)
        blockers.add(TextDatumGetCString(row_at(rows, index)[0].value));
}

// Such a default may count on values that are much shorter than a Snowflake ID.
void warn_of_computed_defaults(Oid relid)
{
    const List *rows =
        select_rows(psprintf("SELECT snowflake_internal.computed_defaults('%u'::regclass)", relid));
    for (int index = 0; index < list_length(rows); ++index)
        ereport(WARNING,
                errmsg("the default of column %s computes something from sequence %s",
                       TextDatumGetCString(row_at(rows, index)[0].value), shown_name(relid)),
                errhint("Make sure that it neither overflows nor cuts off a Snowflake ID."));
}

int64 highest_given_so_far(const OpenSequence &sequence, const Binding &old)
{
    if (old.kind == Binding::snowflake)
        return highest_possible_id(old.layout);
    const SequenceState state = read_sequence(sequence.relation);
    if (sequence.rules.increment < 0 || sequence.is_parked())
        return -1;
    // A restored sequence stands at its START, which the binding may have left behind long ago.
    if (is_restoring() && !state.is_called && state.last_value == sequence.start)
        return highest_given(sequence, sequence.rules.min, false);
    return highest_given(sequence, state.last_value, state.is_called);
}

int64 highest_stored(const OpenSequence &sequence, Blockers &blockers)
{
    const Oid owner = sequence.relation->rd_rel->relowner;
    const List *tables = key_tables(sequence.relid());
    for (int index = 0; index < list_length(tables); ++index) {
        const Oid table = list_nth_oid(tables, index);
        if (pg_class_aclcheck(table, owner, ACL_SELECT) != ACLCHECK_OK ||
            !may_use_schema(get_rel_namespace(table), owner)) {
            blockers.add(psprintf("Its owner may not read the keys of table %s. Grant SELECT on "
                                  "that, and USAGE on its schema.",
                                  shown_name(table)));
            return -1;
        }
    }
    return as_role(owner, [&] { return highest_key(sequence.relid(), ""); }).value_or(-1);
}

// Gives the sequence a new file, and sets it to `value`. The new file lets a rollback undo the
// change, and voids the values that native nextval() has cached in other connections.
void restart_after(const OpenSequence &sequence, int64 value)
{
    ResetSequence(sequence.relid());
    CommandCounterIncrement();
    SequencePage page(sequence.relation);
    page.lock_to_write();
    page.write(value);
    page.unlock();
    page.release();
}

void bind_snowflake(const OpenSequence &sequence, const Binding &old, const Layout &layout,
                    Blockers &blockers)
{
    refuse_shard_field(layout);
    add_definition_blockers(sequence, layout, blockers);
    add_column_blockers(sequence, layout, blockers);

    const int64 given = highest_given_so_far(sequence, old);
    if (!is_within_reach(layout, given))
        blockers.add(
            psprintf("It has reached %lld, which is above the next ID of layout \"%s\". Use "
                     "the layout that made its values, or set it back with setval().",
                     static_cast<long long>(given), layout_name(layout).data()));
    const int64 stored = highest_stored(sequence, blockers);
    if (!is_within_reach(layout, stored))
        blockers.add(psprintf("A column that it feeds holds %lld, which is above the next ID of "
                              "layout \"%s\". Use the layout that made the keys, or have a "
                              "superuser call snowflake_advance().",
                              static_cast<long long>(stored), layout_name(layout).data()));
    if (blockers.has_any())
        return;

    warn_of_computed_defaults(sequence.relid());
    if (const int64 highest = std::max(given, stored); highest > 0)
        move_ids_above(layout, highest);
    restart_after(sequence, sequence.rules.max);
}

// A restore skips the blockers. A bound sequence stays bound if it is later made CYCLE or unlogged,
// and its dump must still restore.
void bind_segment(const OpenSequence &sequence, Blockers &blockers)
{
    refuse_snowflake_sequence(sequence.relid());
    if (!is_restoring() || sequence.relation->rd_islocaltemp)
        add_guarantee_blockers(sequence, blockers);
    repark(sequence.relid());
}

void unbind(const OpenSequence &sequence, const Binding &old)
{
    if (old.kind == Binding::snowflake) {
        restart_after(sequence, std::clamp(highest_possible_id(old.layout), sequence.rules.min,
                                           sequence.rules.max));
    } else if (sequence.is_parked()) {
        ereport(
            NOTICE,
            errmsg("sequence %s is still attached to remote stores", shown_name(sequence.relid())),
            errdetail("Plain nextval() fails on it."),
            errhint("To draw its values locally, call segment_detach()."));
    } else if (const SequenceState state = read_sequence(sequence.relation); state.is_called) {
        restart_after(sequence, state.last_value);
    }
}

} // namespace

Blockers try_change_binding(Oid relid, const Binding &wanted)
{
    Blockers blockers;
    if (!lock_to_change_binding(relid, wanted))
        return blockers;

    const OpenSequence sequence = OpenSequence::open(relid);
    const Binding old = binding_of(relid);
    if (wanted.kind != Binding::none && OidIsValid(getExtensionOfObject(RelationRelationId, relid)))
        blockers.add("It belongs to an extension, so dumps would lose the binding.");

    if (wanted.kind == Binding::snowflake)
        bind_snowflake(sequence, old, wanted.layout, blockers);
    else if (wanted.kind == Binding::segment)
        bind_segment(sequence, blockers);
    else if (old.kind != Binding::none)
        unbind(sequence, old);

    // Nothing else tells other connections of a label.
    CacheInvalidateRelcache(sequence.relation);
    announce_binding();
    sequence.close();
    return blockers;
}

void change_binding(Oid relid, const Binding &wanted)
{
    if (const Blockers blockers = try_change_binding(relid, wanted); blockers.has_any())
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("cannot bind sequence %s", shown_name(relid)),
                errdetail("%s", blockers.text()),
                errhint("Nothing has changed. Remove each of these blockers, and try again."));
}

void set_binding(Oid relid, const Binding &wanted)
{
    change_binding(relid, wanted);
    store_binding(relid, wanted);
}

} // namespace snowflake
