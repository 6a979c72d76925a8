#include "bind/bind.h"

#include "bind/blockers.h"
#include "bind/locking.h"
#include "bind/lone_insert.h"
#include "bind/replacements.h"
#include "bind/snowflake_sequence.h"
#include "pg/catalog.h"
#include "pg/function.h"
#include "pg/spi.h"
#include "segment/margin.h"
#include "sequence/altering.h"
#include "sequence/key_columns.h"
#include "sequence/old_files.h"
#include "snowflake/generator.h"
#include "snowflake/layout_type.h"
#include "snowflake/position.h"
#include "snowflake/worker_id.h"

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

int64 highest_stored(const OpenSequence &sequence, Blockers &blockers)
{
    const Oid owner = sequence.relation->rd_rel->relowner;
    foreach_oid(table, key_tables(sequence.relid())) {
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
    note_rewrite(sequence.relid());
    write_sequence(sequence.relation, value);
}

// Returns the highest value that IDs must go on above.
int64 add_value_blockers(const OpenSequence &sequence, const Binding &old, const Layout &layout,
                         Origin origin, Blockers &blockers)
{
    const int64 given = highest_given_so_far(sequence, old, origin);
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
    return std::max(given, stored);
}

void add_extension_blocker(Oid relid, Blockers &blockers)
{
    if (OidIsValid(getExtensionOfObject(RelationRelationId, relid)))
        blockers.add("It belongs to an extension, so dumps would lose the binding.");
}

void bind_snowflake(const OpenSequence &sequence, const Binding &old, const Layout &layout,
                    Origin origin, Keys keys, Blockers &blockers)
{
    refuse_shard_field(layout);
    add_definition_blockers(sequence, layout, blockers);
    if (keys == Keys::unchecked)
        add_key_blockers(sequence, layout, origin, blockers);
    const int64 highest = add_value_blockers(sequence, old, layout, origin, blockers);
    if (blockers.has_any())
        return;

    if (highest > 0)
        move_ids_above(layout, highest);
    restart_after(sequence, sequence.rules.max);
}

// A restore skips the blockers. A bound sequence stays bound if it is later made CYCLE, or if
// release 1.1 let it become unlogged, and its dump must still restore.
void bind_segment(const OpenSequence &sequence, Origin origin, Blockers &blockers)
{
    refuse_snowflake_sequence(sequence.relid());
    if (origin != Origin::dump || sequence.relation->rd_islocaltemp)
        add_guarantee_blockers(sequence, blockers);
    repark(sequence.relid());
}

void unbind(const OpenSequence &sequence, const Binding &old)
{
    unbinding_transaction = local_transaction_id();
    if (old.kind == Binding::snowflake) {
        restart_after(sequence, std::clamp(highest_possible_id(old.layout), sequence.rules.min,
                                           sequence.rules.max));
        note_unsealing(sequence.relid(), old.layout, [](const Layout &layout, int64 value) {
            if (is_within_reach(layout, value))
                move_ids_above(layout, value);
        });
    } else if (sequence.is_parked()) {
        ereport(
            NOTICE,
            errmsg("sequence %s is still attached to remote stores", shown_name(sequence.relid())),
            errdetail("Plain nextval() fails on it."),
            errhint("To draw its values locally, call segment_detach()."));
    } else {
        skip_before_leaving(sequence);
        if (const SequenceState state = read_sequence(sequence.relation); state.is_called)
            restart_after(sequence, state.last_value);
    }
}

// As try_change_binding(), but raises an error that lists the blockers.
void change_binding(Oid relid, const Binding &wanted, Origin origin, Keys keys)
{
    if (const Blockers blockers = try_change_binding(relid, wanted, origin, keys);
        blockers.has_any())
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
    const Binding binding = parse_written_label(label);
    if (object->classId != RelationRelationId || object->objectSubId != 0 ||
        get_rel_relkind(object->objectId) != RELKIND_SEQUENCE)
        ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
                errmsg("%s is not a sequence", getObjectDescription(object, false)),
                errdetail("A label for provider \"%s\" binds a sequence.", label_provider));

    // pg_upgrade brings the sequence's page along, and allows no new file.
    if (IsBinaryUpgrade)
        return;
    const Origin origin = is_running_a_dump() ? Origin::dump : Origin::request;
    // A restore keeps the binding even if this server has yet to get a worker id.
    if (binding.kind == Binding::snowflake && origin != Origin::dump)
        require_usable_layout(binding.layout);
    change_binding(object->objectId, binding, origin, Keys::unchecked);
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
        lock_to_change_binding(relid, parse_written_label(statement.label));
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

bool may_see_position(Oid relid)
{
    return pg_class_aclcheck(relid, GetUserId(), ACL_SELECT | ACL_USAGE) == ACLCHECK_OK ||
           has_privs_of_role(GetUserId(), ROLE_PG_MONITOR);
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
    MemoryContext memory = CurrentMemoryContext;
    ResourceOwner owner = CurrentResourceOwner;
    const auto roll_back = [&] {
        RollbackAndReleaseCurrentSubTransaction();
        MemoryContextSwitchTo(memory);
        CurrentResourceOwner = owner;
    };

    Blockers blockers;
    BeginInternalSubTransaction(nullptr);
    MemoryContextSwitchTo(memory);
    PG_TRY();
    {
        const OpenSequence sequence = OpenSequence::open(relid);
        if (const Binding old = binding_of(relid); !(old == Binding{Binding::snowflake, layout})) {
            add_extension_blocker(relid, blockers);
            add_definition_blockers(sequence, layout, blockers);
            add_value_blockers(sequence, old, layout, Origin::request, blockers);
        }
        sequence.close_and_unlock();
    }
    PG_CATCH();
    {
        MemoryContextSwitchTo(memory);
        ErrorData *error = CopyErrorData();
        FlushErrorState();
        roll_back();
        ReThrowError(error);
    }
    PG_END_TRY();
    roll_back();
    return blockers;
}

Blockers try_change_binding(Oid relid, const Binding &wanted, Origin origin, Keys keys)
{
    Blockers blockers;
    if (!lock_to_change_binding(relid, wanted))
        return blockers;
    if (wanted.kind != Binding::none)
        log_sequence_of_unlogged_table(relid);

    const OpenSequence sequence = OpenSequence::open(relid);
    const Binding old = binding_of(relid);
    if (wanted.kind != Binding::none)
        add_extension_blocker(relid, blockers);

    if (wanted.kind == Binding::snowflake)
        bind_snowflake(sequence, old, wanted.layout, origin, keys, blockers);
    else if (wanted.kind == Binding::segment)
        bind_segment(sequence, origin, blockers);
    else if (old.kind != Binding::none)
        unbind(sequence, old);

    // Nothing else tells other connections of a label.
    CacheInvalidateRelcache(sequence.relation);
    announce_binding();
    sequence.close();
    return blockers;
}

void set_binding(Oid relid, const Binding &wanted, Origin origin, Keys keys)
{
    change_binding(relid, wanted, origin, keys);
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
    refuse_table(relid, "snowflake_bind",
                 layout == presets[0].layout ? "" : psprintf(", '%s'", layout_name(layout).data()));
    require_sequence_owner(relid, "snowflake_bind()");
    require_served_database();

    // A server that cannot generate says so here, and not in the application's next insert.
    require_usable_layout(layout);
    // The catalog of release 1.1 has no third argument.
    const bool is_forced = PG_NARGS() > 2 && DatumGetBool(required_argument(fcinfo, 2, "force"));
    set_binding(relid, {Binding::snowflake, layout}, is_forced ? Origin::force : Origin::request);
    PG_RETURN_VOID();
}

SQL_FUNCTION(segment_bind)
{
    const Oid relid = sequence_argument(fcinfo);
    refuse_table(relid, "segment_bind");
    require_sequence_owner(relid, "segment_bind()");
    require_served_database();
    set_binding(relid, {Binding::segment, {}});
    PG_RETURN_VOID();
}

SQL_FUNCTION(unbind)
{
    const Oid relid = sequence_argument(fcinfo);
    refuse_table(relid, "snowflake_unbind");
    require_sequence_owner(relid, "snowflake_unbind()");
    set_binding(relid, {});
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

// Unlike pg_sequence_last_value(), it keeps no lock: a database can have more sequences than the
// lock table has room for.
SQL_FUNCTION(sequence_position)
{
    Relation sequence = try_relation_open(PG_GETARG_OID(0), RowExclusiveLock);
    if (sequence == nullptr)
        PG_RETURN_NULL();

    const bool is_readable = sequence->rd_rel->relkind == RELKIND_SEQUENCE &&
                             !RELATION_IS_OTHER_TEMP(sequence) &&
                             (RelationIsPermanent(sequence) || !RecoveryInProgress()) &&
                             may_see_position(RelationGetRelid(sequence));
    const SequenceState state = is_readable ? read_sequence(sequence) : SequenceState{};
    relation_close(sequence, RowExclusiveLock);
    if (!is_readable)
        PG_RETURN_NULL();
    return Row{}.add_bigint(state.last_value).add(BoolGetDatum(state.is_called)).to_datum(fcinfo);
}

} // namespace snowflake
