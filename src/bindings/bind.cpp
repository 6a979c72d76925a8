#include "bindings/bind.h"

#include "bindings/snowflake_sequence.h"
#include "bindings/stand_ins.h"
#include "core/layout_text.h"
#include "segments/bound_sequences.h"
#include "segments/remote_ranges.h"
#include "server/extension_objects.h"
#include "server/key_columns.h"
#include "server/run_sql.h"
#include "server/stable_names.h"
#include "snowflake/generator.h"

extern "C" {
#include "catalog/dependency.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_inherits.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
}

namespace snowflake
{
namespace
{

// The sequence, and every table that highest_key() reads.
List *relations_to_lock(Oid relid)
{
    List *relations = lappend_oid(NIL, relid);
    const List *tables = key_tables(relid);
    for (int index = 0; index < list_length(tables); ++index)
        relations = list_concat(relations,
                                find_all_inheritors(list_nth_oid(tables, index), NoLock, nullptr));
    return relations;
}

// Some transactions draw a value before they touch the table, and others after. To be in no
// deadlock with either kind, this never waits for one of its locks while it holds another.
void lock_with_key_tables(Oid relid, LOCKMODE table_mode)
{
    const auto mode_of = [&](Oid other) {
        return other == relid ? ShareRowExclusiveLock : table_mode;
    };
    for (Oid awaited = relid;;) {
        LockRelationOid(awaited, mode_of(awaited));
        const List *relations = relations_to_lock(relid);
        const auto at = [relations](int index) { return list_nth_oid(relations, index); };

        int held = 0;
        while (held < list_length(relations) &&
               ConditionalLockRelationOid(at(held), mode_of(at(held))))
            ++held;
        if (held == list_length(relations))
            return;

        UnlockRelationOid(awaited, mode_of(awaited));
        awaited = at(held);
        while (held-- > 0)
            UnlockRelationOid(at(held), mode_of(at(held)));
    }
}

// The sequence's lock waits out every transaction that has drawn a value.
void lock_for(Oid relid, const Binding &wanted)
{
    // DROP EXTENSION must see every binding.
    if (wanted.kind != Binding::none) {
        LockDatabaseObject(ExtensionRelationId, own_extension(), 0, AccessShareLock);
        require_served_database();
    }

    const std::optional<StandIns> functions = stand_ins();
    if (wanted.kind != Binding::snowflake || !functions)
        return LockRelationOid(relid, ShareRowExclusiveLock);

    // Until the extension is committed, other connections plan their inserts without it. A lock
    // that keeps them from the table makes them plan again.
    lock_with_key_tables(relid,
                         are_uncommitted(*functions) ? ShareRowExclusiveLock : AccessShareLock);
}

void add_column_blockers(const OpenSequence &sequence, const Layout &layout, Blockers &blockers)
{
    const List *rows = select_rows(
        psprintf("SELECT snowflake_internal.snowflake_bind_blockers('%u'::regclass, " INT64_FORMAT
                 "::bigint)",
                 sequence.relid(), layout.max_id()));
    for (int index = 0; index < list_length(rows); ++index)
        blockers.add(TextDatumGetCString(row_at(rows, index)[0].value));
}

// The highest value that the sequence has given or that a column holds.
int64 highest_in_use(const OpenSequence &sequence, const Binding &old)
{
    int64 given = -1;
    if (old.kind == Binding::snowflake) {
        given = snowflake_generator.highest_possible(old.layout);
    } else if (sequence.rules.increment > 0 && !sequence.is_parked()) {
        const SequenceState state = read_sequence(sequence.relation);
        given = highest_given(sequence, state.last_value, state.is_called);
    }
    const std::optional<int64> key = as_role(sequence.relation->rd_rel->relowner,
                                             [&] { return highest_key(sequence.relid(), "bind"); });
    return std::max(given, key.value_or(given));
}

// A new file lets a rollback undo this, and voids the values that native nextval() has cached.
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
    add_definition_blockers(sequence, layout, blockers);
    add_column_blockers(sequence, layout, blockers);
    const int64 highest = highest_in_use(sequence, old);
    if (!snowflake_generator.is_within_reach(layout, highest))
        blockers.add(
            psprintf("Value %lld is in use, and is above the next ID of layout \"%s\". "
                     "Use the layout that made the keys, or have a superuser call "
                     "snowflake_advance(). If it is only where the sequence stands, call setval().",
                     static_cast<long long>(highest), layout_name(layout).data()));
    if (blockers.has_any())
        return;

    if (highest > 0)
        snowflake_generator.move_above(layout, highest);
    restart_after(sequence, sequence.rules.max);
}

// A sequence that was altered after its binding keeps that, and must come through a dump.
void bind_segment(const OpenSequence &sequence, Blockers &blockers)
{
    refuse_snowflake_sequence(sequence.relid());
    if (!is_restoring())
        add_guarantee_blockers(sequence, blockers);
    repark(sequence.relid());
}

void unbind(const OpenSequence &sequence, const Binding &old)
{
    if (old.kind == Binding::snowflake) {
        restart_after(sequence, std::clamp(snowflake_generator.highest_possible(old.layout),
                                           sequence.rules.min, sequence.rules.max));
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

void require_served_database()
{
    if (!is_preloaded()) {
        // Ordinary roles may not read the setting.
        const char *others = has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_SETTINGS)
                                 ? shared_preload_libraries_string
                                 : "...";
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("binding a sequence needs pg_snowflake in shared_preload_libraries"),
                errhint("Put this line in postgresql.conf, and restart the server: "
                        "shared_preload_libraries = '%s%spg_snowflake'",
                        others, others[0] != '\0' ? "," : ""));
    }
    if (!stand_ins())
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("binding a sequence needs pg_snowflake 1.1 or later in this database"),
                errhint("As a superuser, run: %s", OidIsValid(own_extension())
                                                       ? "ALTER EXTENSION pg_snowflake UPDATE"
                                                       : "CREATE EXTENSION pg_snowflake"));
}

Blockers try_change_binding(Oid relid, const Binding &wanted)
{
    // A call that has nothing to do keeps no draw waiting. This weaker lock, which SECURITY LABEL
    // takes too, only keeps out other changes to the sequence.
    LockRelationOid(relid, ShareUpdateExclusiveLock);
    if (get_rel_relkind(relid) != RELKIND_SEQUENCE)
        OpenSequence::open(relid).close(); // for its error
    Blockers blockers;
    if (binding_of(relid) == wanted)
        return blockers;
    UnlockRelationOid(relid, ShareUpdateExclusiveLock);

    lock_for(relid, wanted);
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
    sequence.close();
    return blockers;
}

void change_binding(Oid relid, const Binding &wanted)
{
    if (const Blockers blockers = try_change_binding(relid, wanted); blockers.has_any())
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("cannot bind sequence %s", shown_name(relid)),
                errdetail("%s", blockers.text()),
                errhint("Nothing has changed. Clear each of these, and try again."));
}

} // namespace snowflake
