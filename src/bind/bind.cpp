#include "bind/bind.h"

#include "bind/blockers.h"
#include "bind/locking.h"
#include "bind/replacements.h"
#include "bind/snowflake_sequence.h"
#include "bind/unbind.h"
#include "pg/function.h"
#include "pg/spi.h"
#include "pg/transaction.h"
#include "segment/margin.h"
#include "sequence/altering.h"
#include "sequence/cluster.h"
#include "sequence/keys/columns.h"
#include "sequence/subscriptions.h"
#include "snowflake/generator.h"
#include "snowflake/layout_type.h"
#include "snowflake/position.h"

namespace snowflake
{
namespace
{

int64 highest_given_so_far(const OpenSequence &sequence, const Binding &old, Origin origin)
{
    if (old.kind == Binding::snowflake)
        return highest_possible_id(old.layout);
    const SequenceState state = read_sequence(sequence.relation);
    if (sequence.rules.increment < 0 || sequence.is_parked())
        return -1;
    // A restored sequence stands at its START, which the binding may have left behind long ago.
    if (origin == Origin::dump && !state.is_called && state.last_value == sequence.start)
        return highest_given(sequence, sequence.rules.min, false);
    return highest_given(sequence, state.last_value, state.is_called);
}

// Keys from before a rewind can lie far ahead. The generator never goes there again, so it need not
// move above them.
int64 highest_key_to_pass(const OpenSequence &sequence, const Layout &layout, Blockers &blockers)
{
    int64 key = highest_stored(sequence, blockers, INT64_MAX, "").value_or(-1);
    while (const std::optional<int64> bound = last_before_rewound(layout, key))
        key = highest_stored(sequence, blockers, *bound).value_or(-1);
    return key;
}

// A restored sequence stands at its START, and learns its count only from the dump's setval().
Bookmark bookmark_for_binding(const OpenSequence &sequence, const Binding &old, Origin origin)
{
    const auto [state, found] = read_with_bookmark(sequence.relation);
    if (old.kind == Binding::snowflake)
        return bookmark_of_bound(sequence, state, found);
    if (stands_among_ids(state, found))
        return *found;
    return {state.last_value, found ? found->lowest_id : Bookmark::no_id, state.is_called,
            origin != Origin::dump || state.is_called};
}

// Returns the highest value that IDs must go on above.
int64 add_value_blockers(const OpenSequence &sequence, const Binding &old, const Layout &layout,
                         Origin origin, Blockers &blockers)
{
    int64 given = highest_given_so_far(sequence, old, origin);
    if (old.kind != Binding::snowflake && last_before_rewound(layout, given))
        given = -1;
    if (!is_within_reach(layout, given))
        blockers.add(
            psprintf("It has reached %lld, which is above the next ID of layout \"%s\". Use "
                     "the layout that made its values, or set it back with setval().",
                     static_cast<long long>(given), layout_name(layout).data()));
    const int64 stored =
        origin == Origin::coordinator ? -1 : highest_key_to_pass(sequence, layout, blockers);
    if (!is_within_reach(layout, stored))
        blockers.add(psprintf("A column that it feeds holds %lld, which is above the next ID of "
                              "layout \"%s\". Use the layout that made the keys, or have a "
                              "superuser call snowflake_advance().",
                              static_cast<long long>(stored), layout_name(layout).data()));

    // A sequence may go back in order to take a layout with lower IDs, so this is no blocker.
    if (const std::optional<Bookmark> bookmark = read_with_bookmark(sequence.relation).second;
        bookmark && is_within_reach(layout, bookmark->came_back_from))
        given = std::max(given, bookmark->came_back_from);
    return std::max(given, stored);
}

int64 bind_copies(Oid relid, const Binding &wanted, int64 floor = -1)
{
    return cluster_hooks != nullptr ? cluster_hooks->bind_copies(relid, wanted, floor) : -1;
}

void add_outside_blockers(Oid relid, Blockers &blockers)
{
    if (OidIsValid(getExtensionOfObject(RelationRelationId, relid)))
        blockers.add("It belongs to an extension, so dumps would lose the binding.");
    if (const char *blocker = synchronization_blocker(relid))
        blockers.add(blocker);
}

void bind_snowflake(const OpenSequence &sequence, const Binding &old, const Layout &layout,
                    Origin origin, const EarlyFindings &early, Blockers &blockers)
{
    refuse_shard_field(layout);
    add_definition_blockers(sequence, layout, blockers);
    add_key_blockers(sequence, layout, origin, early, blockers);
    const int64 highest = add_value_blockers(sequence, old, layout, origin, blockers);
    if (blockers.has_any())
        return;

    bind_copies(sequence.relid(), {Binding::snowflake, layout}, highest);
    if (highest > 0)
        move_ids_above(layout, highest);
    if (old.kind == Binding::segment)
        skip_before_leaving(sequence);
    rewrite(sequence, sequence.rules.max, true, bookmark_for_binding(sequence, old, origin));
}

// A restore skips the blockers. A bound sequence stays bound if it is later made CYCLE, or if
// release 1.1 let it become unlogged, and its dump must still restore.
void bind_segment(const OpenSequence &sequence, Origin origin, Blockers &blockers)
{
    refuse_snowflake_sequence(sequence.relid());
    if (origin != Origin::dump || sequence.relation->rd_islocaltemp)
        add_guarantee_blockers(sequence, blockers);
    repark(sequence.relid());
    if (!blockers.has_any())
        bind_copies(sequence.relid(), {Binding::segment, {}});
}

// As try_change_binding(), but raises an error that lists the blockers.
void change_binding(Oid relid, const Binding &wanted, Origin origin)
{
    if (const Blockers blockers = try_change_binding(relid, wanted, origin); blockers.has_any())
        ereport(
            ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("cannot bind sequence %s", shown_name(relid)), errdetail("%s", blockers.text()),
            blockers.are_all_guesses()
                ? errhint("Nothing has changed. These are guesses. Mend those that are right, "
                          "and call snowflake_bind() with force => true.")
                : errhint("Nothing has changed. Remove each of these blockers, and try again."));
}

// As parse_label(), but a bad layout raises its own error.
Binding parse_written_label(const char *label)
{
    const ParsedLabel parsed = parse_label_text(label != nullptr ? label : "");
    if (!parsed.bad_layout.empty() &&
        (parsed.binding.kind == Binding::none || !is_running_a_dump()))
        layout_from_text(parsed.bad_layout);
    return parse_label(label);
}

// PostgreSQL has checked the ownership, and stores the label afterwards.
void relabel(const ObjectAddress *object, const char *label)
{
    // Such a label takes effect only on a cluster's nodes, but its dump restores anywhere.
    if (object->objectSubId != 0 &&
        (label == nullptr || std::string_view{label}.rfind(carried_label_prefix, 0) == 0))
        return;

    const Binding binding = parse_written_label(label);
    if (object->classId != RelationRelationId || object->objectSubId != 0 ||
        get_rel_relkind(object->objectId) != RELKIND_SEQUENCE)
        ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
                errmsg("%s is not a sequence", getObjectDescription(object, false)),
                errdetail("A label for provider \"%s\" binds a sequence.", label_provider));

    // pg_upgrade allows no new file. Its setval() seals the sequence.
    if (IsBinaryUpgrade)
        return;
    const Origin origin = is_running_a_dump() ? Origin::dump : Origin::request;
    // A restore keeps the binding even if this server has yet to get a worker id.
    if (binding.kind == Binding::snowflake && origin != Origin::dump)
        require_usable_layout(binding.layout);
    change_binding(object->objectId, binding, origin);
}

// Takes the binding's locks before PostgreSQL runs the command. PostgreSQL takes a weak lock before
// it calls relabel(), and waiting for the stronger locks with that one held could deadlock with the
// application.
void lock_ahead(const SecLabelStmt &statement)
{
    const RangeVar *name = makeRangeVarFromNameList(castNode(List, statement.object));
    const Oid relid = RangeVarGetRelid(name, NoLock, true);
    if (get_rel_relkind(relid) == RELKIND_SEQUENCE) {
        require_sequence_owner(relid, "SECURITY LABEL");
        if (const Binding wanted = parse_written_label(statement.label);
            prepare_to_change_binding(relid, wanted))
            lock_to_change_binding(relid, wanted);
    }
}

// People name the table where its sequence is wanted. The hint repeats their call, with
// `other_arguments`, for each sequence that the table owns or that a default of it names.
void refuse_table(Oid relid, const char *function, const char *other_arguments = "")
{
    const char kind = get_rel_relkind(relid);
    if (kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE &&
        kind != RELKIND_FOREIGN_TABLE)
        return;

    // Releases differ in the columns of column_sequences(), but the first is the sequence.
    const List *rows = select_rows(psprintf(R"(
        SELECT seq FROM pg_attribute, snowflake_internal.column_sequences(attrelid, attname) s (seq)
        WHERE attrelid = %u AND attnum > 0 GROUP BY seq ORDER BY min(attnum), seq LIMIT 10)",
                                            relid));
    const char *calls = nullptr;
    foreach_ptr(NullableDatum, row, rows) {
        const char *name = quote_literal_cstr(shown_name(DatumGetObjectId(row[0].value)));
        const char *call = psprintf("%s(%s%s)", function, name, other_arguments);
        calls = calls == nullptr ? call : psprintf("%s or %s", calls, call);
    }
    ereport(
        ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
        errmsg("\"%s\" is not a sequence", get_rel_name(relid)),
        calls != nullptr
            ? errhint("Name the table's sequence: %s.", calls)
            : errhint(
                  "No column of the table has a sequence. snowflake_keys() lists those that do."));
}

void bind_to_layout(Oid relid, const Layout &layout, bool is_forced)
{
    refuse_table(relid, "snowflake_bind",
                 layout == presets[0].layout ? "" : psprintf(", '%s'", layout_name(layout).data()));
    require_sequence_owner(relid, "snowflake_bind()");
    require_served_database();

    // A server that cannot generate says so here, and not in the application's next insert.
    require_usable_layout(layout);
    set_binding(relid, {Binding::snowflake, layout}, is_forced ? Origin::force : Origin::request);
}

void bind_to_segment(Oid relid)
{
    refuse_table(relid, "segment_bind");
    require_sequence_owner(relid, "segment_bind()");
    require_served_database();
    set_binding(relid, {Binding::segment, {}});
}

void make_native(Oid relid, bool goes_back)
{
    refuse_table(relid, "snowflake_unbind");
    require_sequence_owner(relid, "snowflake_unbind()");
    const bool was_segment = binding_of(relid).kind == Binding::segment;
    set_binding(relid, {});
    if (goes_back && !was_segment)
        go_back(relid);
    mark_as_unbound(relid);
}

} // namespace

bool is_running_a_dump()
{
    return !check_function_bodies &&
           (namespace_search_path[0] == '\0' ||
            strcmp(GetConfigOption("row_security", false, false), "off") == 0);
}

// Rolling the subtransaction back releases the locks on the tables, their indexes and their
// schemas.
Blockers own_blockers(Oid relid, const Layout &layout)
{
    refuse_shard_field(layout);
    Blockers blockers;
    const auto check = [&] {
        const OpenSequence sequence = OpenSequence::open(relid);
        if (const Binding old = binding_of(relid); !(old == Binding{Binding::snowflake, layout})) {
            add_outside_blockers(relid, blockers);
            add_definition_blockers(sequence, layout, blockers);
            add_value_blockers(sequence, old, layout, Origin::request, blockers);
        }
        sequence.close_and_unlock();
    };
    error_of(check, [](const ErrorData *) { return false; });
    return blockers;
}

Blockers try_change_binding(Oid relid, const Binding &wanted, Origin origin)
{
    if (cluster_hooks != nullptr)
        cluster_hooks->check_binder(relid);
    Blockers blockers;
    if (!prepare_to_change_binding(relid, wanted)) {
        bind_copies(relid, wanted); // release 1.1 left them native
        return blockers;
    }
    const EarlyFindings early = wanted.kind == Binding::snowflake
                                    ? find_early(relid, wanted.layout, origin)
                                    : EarlyFindings{};
    lock_to_change_binding(relid, wanted);
    if (wanted.kind != Binding::none)
        log_sequence_of_unlogged_table(relid);

    const OpenSequence sequence = OpenSequence::open(relid);
    const Binding old = binding_of(relid);
    if (wanted.kind != Binding::none)
        add_outside_blockers(relid, blockers);

    if (wanted.kind == Binding::snowflake)
        bind_snowflake(sequence, old, wanted.layout, origin, early, blockers);
    else if (wanted.kind == Binding::segment)
        bind_segment(sequence, origin, blockers);
    else if (old.kind != Binding::none)
        unbind(sequence, old, bind_copies(relid, wanted));

    // Nothing else tells other connections of a label.
    CacheInvalidateRelcache(sequence.relation);
    sequence.close();
    return blockers;
}

void set_binding(Oid relid, const Binding &wanted, Origin origin)
{
    change_binding(relid, wanted, origin);
    store_binding(relid, wanted);
}

void prepare_for_label(const SecLabelStmt &statement)
{
    if (statement.provider == nullptr || strcmp(statement.provider, label_provider) != 0)
        return;

    // SECURITY LABEL without FOR works only while there is exactly one provider. So ours is
    // registered only once a statement names it, and does not break that form for another provider.
    if (static bool is_registered; !std::exchange(is_registered, true))
        register_label_provider(label_provider, relabel);
    if (statement.objtype == OBJECT_SEQUENCE && !IsBinaryUpgrade)
        lock_ahead(statement);
}

SQL_FUNCTION(bind)
{
    const Oid relid = sequence_argument(fcinfo);
    const Layout &layout = layout_argument(fcinfo, 1);
    // The catalog of release 1.1 has no third argument.
    const bool is_forced = PG_NARGS() > 2 && DatumGetBool(required_argument(fcinfo, 2, "force"));
    bind_to_layout(relid, layout, is_forced);
    PG_RETURN_VOID();
}

SQL_FUNCTION(segment_bind)
{
    bind_to_segment(sequence_argument(fcinfo));
    PG_RETURN_VOID();
}

SQL_FUNCTION(unbind)
{
    const Oid relid = sequence_argument(fcinfo);
    // The catalog of release 1.1 has no second argument.
    make_native(relid, PG_NARGS() > 1 && DatumGetBool(required_argument(fcinfo, 1, "back")));
    PG_RETURN_VOID();
}

SQL_FUNCTION(binding)
{
    const Binding binding = binding_of(PG_GETARG_OID(0));
    constexpr std::array generators{"native", "segment", "snowflake"};
    return Row{}
        .add_text(generators[binding.kind])
        .add_text(binding.kind == Binding::snowflake ? layout_name(binding.layout).data() : nullptr)
        .to_datum(fcinfo);
}

} // namespace snowflake
