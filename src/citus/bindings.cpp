// Giving a bound sequence's copies on the other nodes the same binding. README.md has the rules.

#include "bind/bind.h"
#include "citus/citus.h"
#include "citus/metadata.h"
#include "core/text.h"
#include "pg/catalog.h"
#include "pg/spi.h"
#include "segment/margin.h"
#include "sequence/key_catalogs.h"
#include "sequence/key_columns.h"
#include "snowflake/generator.h"
#include "snowflake/layout_type.h"
#include "snowflake/position.h"

namespace snowflake::citus
{
namespace
{

// What a column's label says: "nodes", the floor, and the sequence's own label or "native".
struct Carried {
    Binding binding;
    int64 floor; // below every Snowflake ID that the binding gives, on any node

    static Carried parse(std::string_view label)
    {
        label.remove_prefix(carried_label_prefix.size());
        const int64 floor = parse_integer(take_until(label, " "), 0, INT64_MAX).value_or(0);
        return {trim(label) == "native" ? Binding{} : parse_label(label.data()), floor};
    }

    const char *text() const
    {
        return psprintf("%s%lld %s", carried_label_prefix.data(), static_cast<long long>(floor),
                        binding.kind == Binding::none ? "native" : label_text(binding).data());
    }
};

// The values that Citus gives this node's copy of a bigint sequence.
struct NodeRange {
    int64 min = (int64{membership().group.value_or(0)} << 48) + 1;
    int64 max = min + (int64{1} << 48);
};

std::pair<SequenceState, std::optional<Bookmark>> page_of(Oid relid)
{
    const OpenSequence sequence = OpenSequence::open(relid);
    const auto page = read_with_bookmark(sequence.relation);
    sequence.close();
    return page;
}

// Sending, on the coordinator.

// A partition's default is its parent's, and a shard is no Citus table.
List *citus_columns(Oid sequence)
{
    List *columns = NIL;
    foreach_ptr(FedColumn, column, membership().group ? all_fed_columns(sequence) : NIL) {
        if (is_citus_table(column->table))
            columns = lappend(columns, column);
    }
    return columns;
}

Carried to_carry(Oid sequence, const Binding &binding, int64 floor = -1)
{
    if (binding.kind != Binding::snowflake)
        return {binding, 0};
    const std::optional<Bookmark> bookmark = page_of(sequence).second;
    const int64 lowest = std::min(binding.layout.min_id_at(wall_time()),
                                  bookmark ? bookmark->lowest_id : Bookmark::no_id);
    return {binding, std::max<int64>({floor, lowest - 1, 0})};
}

// Citus repeats the statement on every node that has the table, in the same transaction.
void send(Oid table, AttrNumber number, const Carried &carried)
{
    const int settings_level = NewGUCNestLevel();
    set_config_option("citus.enable_alter_role_propagation", "on", PGC_SUSET, PGC_S_SESSION,
                      GUC_ACTION_SAVE, true, 0, false);
    run_command(psprintf("SECURITY LABEL FOR %s ON COLUMN %s.%s IS %s", label_provider,
                         stable_name(table), quote_identifier(get_attname(table, number, false)),
                         quote_literal_cstr(carried.text())));
    AtEOXact_GUC(true, settings_level);
}

// Calls visit(column, carried) for each column whose label is not what its sequence needs. A
// sequence that was bound before needs "native", since a node may have kept its bound copy.
template <typename Visit>
void for_each_stale_label(Oid table, Visit visit)
{
    for_each_attribute(table, [&](const FormData_pg_attribute &attribute) {
        const ObjectAddress column{RelationRelationId, table, attribute.attnum};
        const char *label = GetSecurityLabel(&column, label_provider);
        const List *sequences = column_sequences(table, attribute.attnum);
        if (sequences == NIL)
            return;
        const Oid sequence = linitial_oid(sequences);
        const Binding binding = binding_of(sequence);
        if (label != nullptr ? !(Carried::parse(label).binding == binding)
                             : binding.kind != Binding::none || is_marked_as_unbound(sequence))
            visit(column, to_carry(sequence, binding));
    });
}

Oid table_of_new_trigger(Oid trigger)
{
    ScanKeyData key;
    ScanKeyInit(&key, Anum_pg_trigger_oid, BTEqualStrategyNumber, F_OIDEQ,
                ObjectIdGetDatum(trigger));
    Relation catalog = table_open(TriggerRelationId, AccessShareLock);
    SysScanDesc scan = systable_beginscan(catalog, TriggerOidIndexId, true, SnapshotSelf, 1, &key);
    HeapTuple row = systable_getnext(scan);
    const auto *found =
        row != nullptr ? reinterpret_cast<Form_pg_trigger>(GETSTRUCT(row)) : nullptr;
    const Oid table = found != nullptr && found->tgisinternal && TRIGGER_FOR_TRUNCATE(found->tgtype)
                          ? found->tgrelid
                          : InvalidOid;
    systable_endscan(scan);
    table_close(catalog, AccessShareLock);
    return table;
}

// However a table becomes Citus's, it gets a TRUNCATE trigger just before it is created on the
// other nodes. The labels that it has by then go along.
void label_new_table(Oid table)
{
    if (OidIsValid(table) && is_citus_table(table))
        for_each_stale_label(table, [](const ObjectAddress &column, const Carried &carried) {
            SetSecurityLabel(&column, label_provider, carried.text());
            CommandCounterIncrement();
        });
}

// The workers have stopped giving these IDs, and their ceilings lie above them.
int64 highest_id_of_workers(const Layout &layout)
{
    const char *query = psprintf("SELECT snowflake_internal.shown_id(%s)",
                                 quote_literal_cstr(layout_name(layout).data()));
    int64 highest = -1;
    foreach_ptr(const Answer, answer, ask_nodes(membership().other_groups, query)) {
        const auto id =
            answer->is_given ? parse_integer(answer->text, -1, INT64_MAX) : std::nullopt;
        if (!id)
            ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
                    errmsg("could not ask node %s how far its IDs have got", answer->address),
                    errdetail("Citus says: %s", answer->text));
        highest = std::max(highest, *id);
    }
    return highest;
}

// Receiving, on a worker.

void set_limits(Oid sequence, int64 min, int64 max, bool restarts)
{
    run_command(psprintf("ALTER SEQUENCE %1$s MINVALUE %2$lld MAXVALUE %3$lld START %2$lld %4$s",
                         stable_name(sequence), static_cast<long long>(min),
                         static_cast<long long>(max), restarts ? "RESTART" : ""));
}

void bind_to_snowflake(Oid relid, const Carried &carried)
{
    const Layout &layout = carried.binding.layout;
    require_usable_layout(layout);
    if (binding_of(relid).kind != Binding::snowflake) {
        const SequenceState state = page_of(relid).first;
        set_limits(relid, 1, INT64_MAX, !state.is_called || state.last_value == NodeRange{}.max);
    }
    set_binding(relid, carried.binding, Origin::coordinator);

    const OpenSequence sequence = OpenSequence::open(relid);
    if (is_within_takeover(layout, carried.floor))
        move_ids_above(layout, carried.floor);
    else
        continue_after(sequence, layout, carried.floor, true);
    note_first_id(sequence, carried.floor + 1);
    sequence.close();
}

// The copy counts on in its node's range, unless Snowflake IDs lie in its way there.
void return_to_range(Oid relid)
{
    const NodeRange range;
    set_binding(relid, {}, Origin::coordinator);
    const auto [above_ids, found] = page_of(relid);
    Bookmark count = found.value_or(Bookmark::unknown());
    count.count_to(range.min, false, 1);
    const bool is_clear = count.horizon() < count.lowest_id ||
                          count.last_value - Bookmark::longest_count > above_ids.last_value;
    if (!is_clear)
        ereport(WARNING, errmsg("sequence %s gives no more values on this node", shown_name(relid)),
                errdetail("The values that Citus has set aside for the node lie among its IDs."),
                errhint("Insert through another node, or bind the sequence again."));

    set_limits(relid, range.min, range.max, true);
    const OpenSequence sequence = OpenSequence::open(relid);
    rewrite(sequence, is_clear ? std::min(count.last_value, range.max) : range.max,
            count.is_called || !is_clear, count);
    sequence.close();
}

void receive(Oid sequence, const Carried &carried)
{
    const Binding old = binding_of(sequence);
    if (old == carried.binding)
        return;
    require_sequence_owner(sequence, "SECURITY LABEL");
    if (carried.binding.kind == Binding::snowflake) {
        bind_to_snowflake(sequence, carried);
        return;
    }
    if (old.kind == Binding::snowflake)
        return_to_range(sequence);
    set_binding(sequence, carried.binding, Origin::coordinator);
}

// A shard gets its table's labels too, and may have kept a default.
void receive_label(const SecLabelStmt &statement)
{
    if (statement.objtype != OBJECT_COLUMN || statement.provider == nullptr ||
        strcmp(statement.provider, label_provider) != 0 || statement.label == nullptr)
        return;
    Relation table = nullptr;
    const ObjectAddress column =
        get_object_address(OBJECT_COLUMN, statement.object, &table, AccessShareLock, false);
    relation_close(table, NoLock);
    foreach_oid(sequence, column_sequences(column.objectId, column.objectSubId))
        receive(sequence, Carried::parse(statement.label));
}

// Identities that Citus makes anew. It does so when it takes over a local table, and on a worker
// whenever it sends the metadata again. The new sequence would start over.

struct Dropped {
    Oid table;
    const char *place; // the names of the table and the column
    Binding binding;
    SequenceState state;
    std::optional<Bookmark> bookmark;
    LocalTransactionId transaction;
};

// On a worker the two steps can be transactions of their own.
List *dropped_identities;

const char *place_of(const ObjectAddress &column)
{
    return psprintf(
        "%s.%s", shown_name(column.objectId),
        get_attname(column.objectId, static_cast<AttrNumber>(column.objectSubId), true));
}

bool is_identity(Oid sequence)
{
    Oid table = InvalidOid;
    int32 number = 0;
    return sequenceIsOwned(sequence, DEPENDENCY_INTERNAL, &table, &number);
}

// Removes and returns what is remembered of a place.
std::optional<Dropped> take_dropped(const char *place)
{
    foreach_ptr(Dropped, dropped, dropped_identities) {
        if (strcmp(dropped->place, place) != 0)
            continue;
        const Dropped found = *dropped;
        dropped_identities = list_delete_ptr(dropped_identities, dropped);
        pfree(const_cast<char *>(dropped->place));
        pfree(dropped);
        return found;
    }
    return std::nullopt;
}

void remember_identity(Oid relid)
{
    if (get_rel_relkind(relid) != RELKIND_SEQUENCE || binding_of(relid).kind == Binding::none ||
        !is_identity(relid))
        return;
    const Binding binding = binding_of(relid);
    const OpenSequence sequence = OpenSequence::open(relid);
    if (binding.kind == Binding::segment)
        skip_before_leaving(sequence);
    const auto [state, bookmark] = read_with_bookmark(sequence.relation);
    sequence.close();

    const ObjectAddress column = owning_column(relid);
    const char *place = place_of(column);
    take_dropped(place);
    MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
    dropped_identities =
        lappend(dropped_identities,
                new (palloc(sizeof(Dropped))) Dropped{column.objectId, pstrdup(place), binding,
                                                      state, bookmark, local_transaction_id()});
    MemoryContextSwitchTo(caller);
}

// By the time that DROP IDENTITY drops the sequence, it is no column's any more.
void remember_identities_dropped_by(const AlterTableStmt &statement)
{
    foreach_ptr(AlterTableCmd, command, statement.cmds) {
        if (command->subtype != AT_DropIdentity || !membership().group)
            continue;
        const Oid table = RangeVarGetRelid(statement.relation, NoLock, true);
        if (!OidIsValid(table) || !has_privs_of_role(GetUserId(), relation_owner(table)))
            return;
        foreach_oid(sequence, column_sequences(table, get_attnum(table, command->name)))
            remember_identity(sequence);
    }
}

// On the coordinator the old table lives on as the new one's shard, and nothing else carries the
// binding. On a worker a label has done that.
void continue_identity(Oid relid)
{
    const std::optional<Dropped> old =
        is_identity(relid) ? take_dropped(place_of(owning_column(relid))) : std::nullopt;
    if (!old)
        return;
    if (!is_internal_connection()) {
        if (old->transaction != local_transaction_id() || get_rel_name(old->table) == nullptr)
            return;
        set_binding(relid, old->binding, Origin::coordinator);
    }

    const OpenSequence sequence = OpenSequence::open(relid);
    const int64 value = old->state.last_value;
    if (binding_of(relid) == old->binding && value >= sequence.rules.min &&
        value <= sequence.rules.max)
        rewrite(sequence, value, old->state.is_called, old->bookmark);
    sequence.close();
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

bool has_copies(Oid sequence)
{
    return citus_columns(sequence) != NIL;
}

void check_binder(Oid sequence)
{
    if (membership().is_worker() && !is_internal_connection() && has_copies(sequence))
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("cannot change the binding of sequence %s on a Citus worker",
                       shown_name(sequence)),
                errhint("Connect to the coordinator, which changes it on all nodes."));
}

int64 bind_copies(Oid sequence, const Binding &wanted, int64 floor)
{
    const List *columns = is_internal_connection() ? NIL : citus_columns(sequence);
    if (columns == NIL)
        return -1;

    const Carried carried = to_carry(sequence, wanted, floor);
    foreach_ptr(const FedColumn, column, columns)
        send(column->table, column->number, carried);

    const Binding old = binding_of(sequence);
    return old.kind == Binding::snowflake && wanted.kind == Binding::none
               ? highest_id_of_workers(old.layout)
               : -1;
}

bool before_utility(Node *statement, const char *source)
{
    if (IsA(statement, AlterTableStmt))
        remember_identities_dropped_by(*castNode(AlterTableStmt, statement));

    const Oid sequence = confined_by(statement, source);
    if (!OidIsValid(sequence) || binding_of(sequence).kind != Binding::snowflake)
        return true;
    continue_identity(sequence);
    return false;
}

void after_utility(Node *statement, const char *source)
{
    if (IsBinaryUpgrade)
        return;
    if (const Oid sequence = confined_by(statement, source); OidIsValid(sequence)) {
        CommandCounterIncrement();
        continue_identity(sequence);
    } else if (is_internal_connection()) {
        if (IsA(statement, SecLabelStmt) && membership().is_worker())
            receive_label(*castNode(SecLabelStmt, statement));
    } else if (IsA(statement, CreateStmt) && dropped_identities != NIL) {
        CommandCounterIncrement();
        const RangeVar *name = castNode(CreateStmt, statement)->relation;
        foreach_oid(sequence, getOwnedSequences(RangeVarGetRelid(name, NoLock, true)))
            continue_identity(sequence);
    } else if (IsA(statement, AlterTableStmt) && membership().group == 0) {
        CommandCounterIncrement();
        const RangeVar *name = castNode(AlterTableStmt, statement)->relation;
        if (const Oid table = RangeVarGetRelid(name, NoLock, true); is_citus_table(table))
            for_each_stale_label(table, [](const ObjectAddress &column, const Carried &carried) {
                send(column.objectId, static_cast<AttrNumber>(column.objectSubId), carried);
            });
    }
}

void object_accessed(ObjectAccessType access, Oid catalog, Oid object)
{
    if (IsBinaryUpgrade)
        return;
    if (access == OAT_DROP && catalog == RelationRelationId && membership().group)
        remember_identity(object);
    else if (access == OAT_POST_CREATE && catalog == TriggerRelationId && !is_internal_connection())
        label_new_table(table_of_new_trigger(object));
}

} // namespace snowflake::citus
