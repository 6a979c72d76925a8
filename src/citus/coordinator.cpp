// Sending a sequence's binding to its copies on the workers. README.md has the rules.

#include "bind/bind.h"
#include "bind/snowflake_sequence.h"
#include "citus/carried.h"
#include "citus/citus.h"
#include "citus/metadata.h"
#include "pg/catalog.h"
#include "pg/spi.h"
#include "pg/transaction_table.h"
#include "sequence/keys/catalogs.h"
#include "sequence/keys/columns.h"
#include "snowflake/position.h"

namespace snowflake::citus
{
namespace
{

constexpr const char *propagation = "citus.enable_ddl_propagation";

bool is_owner(Oid relid)
{
    return has_privs_of_role(GetUserId(), relation_owner(relid));
}

// The FedColumns of Citus's tables, which a shard is not.
List *citus_columns(Oid sequence)
{
    List *columns = NIL;
    foreach_ptr(FedColumn, column, membership().group ? all_fed_columns(sequence) : NIL) {
        if (is_citus_table(column->table))
            columns = lappend(columns, column);
    }
    return columns;
}

// The label that a column needs for `wanted`. The workers' IDs show only in the label that it has.
Carried to_carry(const ObjectAddress &column, Oid relid, const Binding &wanted, int64 floor = 0)
{
    const auto [state, bookmark] = page_of(relid);
    Carried carried = Carried::of(column).value_or(Carried{});
    carried.binding = wanted;
    const auto note_id = [&carried](int64 id) {
        carried.lowest = std::max<int64>(carried.lowest > 0 ? std::min(carried.lowest, id) : id, 1);
    };
    if (bookmark && bookmark->has_given_ids())
        note_id(bookmark->lowest_id);

    if (wanted.kind == Binding::snowflake) {
        note_id(wanted.layout.min_id_at(wall_time()));
        carried.highest = std::max<int64>(floor, 0);
    } else if (const Binding old = binding_of(relid); old.kind == Binding::snowflake) {
        carried.highest = highest_possible_id(old.layout);
    } else if (bookmark) {
        carried.highest = std::max({carried.highest, bookmark->came_back_from, state.last_value});
    }
    return carried;
}

void store(const ObjectAddress &column, const Carried &carried)
{
    SetSecurityLabel(&column, label_provider, carried.text());
    CommandCounterIncrement();
}

// The one statement that may set a column's label.
const char *own_statement;

// Citus repeats the statement on every node that has the table, in the same transaction.
void send(const ObjectAddress &column, const Carried &carried)
{
    const int settings_level = NewGUCNestLevel();
    for (const char *name : {propagation, "citus.enable_alter_role_propagation"})
        set_config_option(name, "on", PGC_SUSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
    const auto number = static_cast<AttrNumber>(column.objectSubId);
    own_statement = psprintf("SECURITY LABEL FOR %s ON COLUMN %s.%s IS %s", label_provider,
                             stable_name(column.objectId),
                             quote_identifier(get_attname(column.objectId, number, false)),
                             quote_literal_cstr(carried.text()));
    run_command(own_statement);
    AtEOXact_GUC(true, settings_level);
}

// Calls write(column, carried) for each column whose label is not what its sequence needs, or with
// `all` for each that needs one. A sequence that once gave Snowflake IDs needs "native".
void update_labels(Oid table, bool all, void (*write)(const ObjectAddress &, const Carried &))
{
    for_each_attribute(table, [&](const FormData_pg_attribute &attribute) {
        const List *sequences = column_sequences(table, attribute.attnum);
        if (sequences == NIL)
            return;
        const Oid sequence = linitial_oid(sequences);
        const ObjectAddress column{RelationRelationId, table, attribute.attnum};
        const std::optional<Carried> old = Carried::of(column);
        const Binding binding = binding_of(sequence);
        if (old && old->binding == binding && !all)
            return;
        if (const Carried carried = to_carry(column, sequence, binding);
            old || binding.kind != Binding::none || carried.highest > 0)
            write(column, carried);
    });
}

// InvalidOid for any other trigger.
Oid table_of_truncate_trigger(Oid trigger)
{
    ScanKeyData key;
    ScanKeyInit(&key, Anum_pg_trigger_oid, BTEqualStrategyNumber, F_OIDEQ,
                ObjectIdGetDatum(trigger));
    Relation catalog = table_open(TriggerRelationId, AccessShareLock);
    SysScanDesc scan = systable_beginscan(catalog, TriggerOidIndexId, true, SnapshotSelf, 1, &key);
    Oid table = InvalidOid;
    if (HeapTuple row = systable_getnext(scan)) {
        const auto *found = reinterpret_cast<Form_pg_trigger>(GETSTRUCT(row));
        if (found->tgisinternal && TRIGGER_FOR_TRUNCATE(found->tgtype))
            table = found->tgrelid;
    }
    systable_endscan(scan);
    table_close(catalog, AccessShareLock);
    return table;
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
                    errdetail("Citus says: %s", answer->text),
                    errhint("An unbinding needs every node. Start that one, and try again."));
        highest = std::max(highest, *id);
    }
    return highest;
}

// To take over a local table, Citus drops its identities, renames it to a shard, and creates it
// again. The new sequences would be native, and start over.

struct DroppedIdentity {
    ColumnPlace key;
    Oid table;
    Binding binding;
    SequenceState state;
    std::optional<Bookmark> bookmark;
};
TransactionTable<DroppedIdentity> dropped_identities;

void remember_identity(const RangeVar &name, const char *column)
{
    const Oid table = RangeVarGetRelid(&name, NoLock, true);
    if (!OidIsValid(table) || !is_owner(table))
        return;
    const AttrNumber number = get_attnum(table, column);
    foreach_oid(relid, column_sequences(table, number)) {
        const Binding binding = binding_of(relid);
        if (binding.kind == Binding::none || !is_identity(relid))
            continue;
        const auto [state, bookmark] = last_page_of(relid, binding);
        dropped_identities.put({ColumnPlace::of(table, number), table, binding, state, bookmark});
    }
}

void continue_identities(Oid table)
{
    foreach_oid(relid, getOwnedSequences(table)) {
        const auto number = static_cast<AttrNumber>(owning_column(relid).objectSubId);
        const DroppedIdentity *old = dropped_identities.find(ColumnPlace::of(table, number));
        if (old == nullptr || old->table == table || get_rel_name(old->table) == nullptr ||
            !is_identity(relid) || !is_owner(relid))
            continue;
        set_binding(relid, old->binding, Origin::coordinator);
        const OpenSequence sequence = OpenSequence::open(relid);
        const int64 value = old->state.last_value;
        if (value >= sequence.rules.min && value <= sequence.rules.max)
            rewrite(sequence, value, old->state.is_called, old->bookmark);
        sequence.close();
    }
}

} // namespace

bool has_copies(Oid sequence)
{
    return citus_columns(sequence) != NIL;
}

void check_binder(Oid sequence)
{
    if (is_replaying() || !has_copies(sequence))
        return;
    if (membership().is_worker())
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("cannot change the binding of sequence %s on a Citus worker",
                       shown_name(sequence)),
                errhint("Connect to the coordinator, which changes it on all nodes."));
    if (!OidIsValid(dropped_counts()))
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("binding a sequence of a Citus table needs pg_snowflake 1.2 or later in "
                       "this database"),
                errhint("As a superuser, run: ALTER EXTENSION pg_snowflake UPDATE"));
}

int64 bind_copies(Oid sequence, const Binding &wanted, int64 floor)
{
    const List *columns = is_replaying() ? NIL : citus_columns(sequence);
    if (columns == NIL)
        return -1;

    foreach_ptr(const FedColumn, fed, columns) {
        if (!is_owner(fed->table))
            ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
                    errmsg("must be owner of Citus table %s to change the binding of sequence %s",
                           shown_name(fed->table), shown_name(sequence)),
                    errdetail("The binding reaches the workers through the tables that it feeds."),
                    errhint("Make the call as a role that owns both."));
        const ObjectAddress column{RelationRelationId, fed->table, fed->number};
        send(column, to_carry(column, sequence, wanted, floor));
    }

    const Binding old = binding_of(sequence);
    return old.kind == Binding::snowflake && wanted.kind == Binding::none
               ? highest_id_of_workers(old.layout)
               : -1;
}

void before_coordinators_statement(Node *statement, const char *source)
{
    if (IsA(statement, AlterTableStmt)) {
        foreach_ptr(AlterTableCmd, command, castNode(AlterTableStmt, statement)->cmds) {
            if (command->subtype == AT_DropIdentity)
                remember_identity(*castNode(AlterTableStmt, statement)->relation, command->name);
        }
    } else if (const ObjectAddress column = column_labelled_by(statement);
               OidIsValid(column.objectId) && source != std::exchange(own_statement, nullptr) &&
               is_citus_table(column.objectId)) {
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("cannot set the label of a Citus table's column"),
                errdetail("It follows the binding of the column's sequence."),
                errhint("Call snowflake_bind(), segment_bind() or snowflake_unbind()."));
    }
}

void after_coordinators_statement(Node *statement)
{
    if (IsA(statement, CreateStmt) && !dropped_identities.is_empty()) {
        CommandCounterIncrement();
        continue_identities(
            RangeVarGetRelid(castNode(CreateStmt, statement)->relation, NoLock, true));
    } else if (IsA(statement, AlterTableStmt) &&
               strcmp(GetConfigOption(propagation, false, false), "on") == 0) {
        // A new default may name another sequence with the same binding.
        bool sets_default = false;
        foreach_ptr(AlterTableCmd, command, castNode(AlterTableStmt, statement)->cmds)
            sets_default |= command->subtype == AT_ColumnDefault;
        CommandCounterIncrement();
        const RangeVar *name = castNode(AlterTableStmt, statement)->relation;
        if (const Oid table = RangeVarGetRelid(name, NoLock, true); is_citus_table(table))
            update_labels(table, sets_default, send);
    }
}

// However a table becomes Citus's, it gets a TRUNCATE trigger just before it is created on the
// other nodes. The labels that it has by then go along.
void trigger_created(Oid trigger)
{
    if (const Oid table = table_of_truncate_trigger(trigger); is_citus_table(table))
        update_labels(table, false, store);
}

} // namespace snowflake::citus
