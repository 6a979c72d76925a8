// A provider sends the value on a sequence's page plus a lead, on request and whenever that value
// has moved. It does so with a row in the table pglogical.queue, which is replicated. The
// subscriber's worker inserts the row, and then calls PostgreSQL's setval() directly.
//
// On the provider, a lead on a sealed page is out of range, which stops the subscription for good.
// On the ceiling it breaks the check bits. So we *hold* those sequences: their rows in
// pglogical.sequence_state say that they have no lead and are never due. A request then sends the
// page as it is, and for a sealed one we send after that where it really stands.
//
// On the subscriber, setval() could lift a seal or take a segment back. So just before it, the
// sequence gets a new file, which nobody else sees. Before the commit we put back what the page
// held, and follow the provider's value only forward.

#include "bind/pglogical.h"

#include "bind/synchronization.h"
#include "pg/catalog.h"
#include "pg/spi.h"
#include "pg/transaction.h"
#include "sequence/keys/catalogs.h"
#include "sequence/label.h"
#include "sequence/subscriptions.h"
#include "snowflake/database_ceiling.h"

namespace snowflake
{
namespace
{

object_access_hook_type next_object_access;
bool is_watching;

// The provider. pglogical does not keep the index of sequence_state up to date, so these statements
// are written in a way that cannot use it.

const char *locked_name(const char *table)
{
    const Oid relid = pglogical_table(table);
    LockRelationOid(relid, AccessShareLock);
    return stable_name(relid);
}

constexpr const char *is_sealed_sql = R"(EXISTS (SELECT FROM pg_seclabel
    WHERE (objoid, classoid, objsubid) = (seqoid, 'pg_class'::regclass, 0)
        AND provider = 'pg_snowflake' AND label LIKE 'snowflake%'))";

// Runs fixed statements on pglogical's tables, which its own functions write for any caller.
template <typename Work>
void as_pglogical(Work work)
{
    const Oid state = pglogical_table("sequence_state");
    if (!OidIsValid(state) || !OidIsValid(own_extension()) || !may_draw() || IsInParallelMode())
        return;
    PushActiveSnapshot(GetTransactionSnapshot());
    as_role(relation_owner(state), [&] {
        work();
        return true;
    });
    PopActiveSnapshot();
}

// Holds the sequences that need it, and gives the others their lead back. With InvalidOid it looks
// at all.
void update_holds(Oid relid)
{
    run_command(psprintf(R"(
        UPDATE %s SET (cache_size, last_value) = (
            SELECT CASE WHEN is_held THEN 0 ELSE 1000 END,
                CASE WHEN is_held THEN 9223372036854775807 ELSE -9223372036854775808 END
            FROM (SELECT seqoid = %u OR %s) s (is_held))
        WHERE %u IN (seqoid::bigint, 0) AND CASE WHEN seqoid = %u OR %s
            THEN (cache_size, last_value) <> (0, 9223372036854775807) ELSE cache_size = 0 END)",
                         locked_name("sequence_state"), ceiling_sequence(), is_sealed_sql, relid,
                         ceiling_sequence(), is_sealed_sql));
}

// The sealed sequences that this transaction may have sent. A request rewrites a sequence's row,
// and adding it to a replication set locks it.
const char *requested_sequences()
{
    return psprintf(R"(
        SELECT * FROM (SELECT *, age(xmin) FROM %s OFFSET 0) state
        JOIN pg_sequence ON seqrelid = seqoid
        WHERE %s AND (age <= 0 OR seqrelid IN (SELECT relation FROM pg_locks
            WHERE pid = pg_backend_pid() AND mode = 'ShareRowExclusiveLock')))",
                    locked_name("sequence_state"), is_sealed_sql);
}

// A sequence is held when a statement begins, which is too early if that adds or binds it.
void refuse_lead_on_seal()
{
    const List *rows = select_rows(psprintf("SELECT seqoid FROM (%s) s WHERE cache_size > 0 AND "
                                            "last_value NOT BETWEEN seqmin AND seqmax",
                                            requested_sequences()));
    foreach_ptr(const NullableDatum, row, rows)
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("cannot synchronize sequence %s in the statement that adds or binds it",
                       shown_name(DatumGetObjectId(row->value))),
                errdetail("It is bound to give Snowflake IDs."),
                errhint("Add it with synchronize_data => true, or use two statements."));
}

void send_positions()
{
    run_command(psprintf(R"(
        INSERT INTO %s (queued_at, role, replication_sets, message_type, message)
        SELECT clock_timestamp(), current_user, array_agg(set_name::text), 'S', json_build_object(
            'schema_name', nspname, 'sequence_name', relname,
            'last_value', coalesce(pg_sequence_last_value(seqoid), seqstart)::text)
        FROM (%s) s
        JOIN pg_class c ON c.oid = seqoid JOIN pg_namespace n ON n.oid = relnamespace
        JOIN %s ON set_seqoid = seqoid JOIN %s USING (set_id)
        GROUP BY seqoid, seqstart, nspname, relname)",
                         locked_name("queue"), requested_sequences(),
                         locked_name("replication_set_seq"), locked_name("replication_set")));
}

// The last transaction that may have sent a sequence.
LocalTransactionId requesting;

// A hold erases the sign that a lead was sent, so the refusal always comes first.
void expect_requests()
{
    const bool is_first =
        std::exchange(requesting, local_transaction_id()) != local_transaction_id();
    if (is_first)
        before_commit(
            [](Datum) {
                as_pglogical([] {
                    refuse_lead_on_seal();
                    send_positions();
                    update_holds(InvalidOid);
                });
            },
            0);
    as_pglogical([&] {
        if (!is_first)
            refuse_lead_on_seal();
        update_holds(InvalidOid);
    });
}

// The subscriber.

// What the worker has done in its transaction.
struct Applied {
    LocalTransactionId transaction = InvalidLocalTransactionId;
    std::optional<CommandId> last_message;
    Oid sequence = InvalidOid; // that has a new file, for pglogical to write into
    SequenceState before{};
} applied;

void follow_written_value(Datum /*unused*/ = 0)
{
    const Oid relid = std::exchange(applied.sequence, InvalidOid);
    if (!OidIsValid(relid))
        return;
    const OpenSequence sequence = OpenSequence::open(relid);
    SequencePage page(sequence.relation);
    const SequenceState written = page.lock_to_write();
    const SequenceState &before = applied.before;
    page.set_mark(before.mark);
    page.write(before.last_value, sequence.is_parked() ? before.log_count : 0, before.is_called);
    page.release();

    // MAXVALUE is the provider's seal.
    if (const Position position{written.last_value, written.is_called};
        position.last_value != sequence.rules.max) {
        if (const Binding binding = binding_of(relid); binding.kind == Binding::snowflake)
            move_snowflake(sequence, binding.layout, position, true);
        else
            pass_segment(sequence, position);
    }
    sequence.close();
}

void give_new_file(Oid relid)
{
    const OpenSequence sequence = OpenSequence::open_to_alter(relid);
    applied.before = read_sequence(sequence.relation);
    rewrite(sequence, applied.before.last_value, applied.before.is_called, std::nullopt);
    sequence.close();
    applied.sequence = relid;
    before_commit(follow_written_value, 0);
}

// The row that this transaction has inserted since the last call, or null. The queue is never
// emptied, so the search begins at its end.
HeapTuple new_message(Relation queue)
{
    TableScanDesc scan = table_beginscan_strat(queue, SnapshotSelf, 0, nullptr, true, false);
    HeapTuple found = nullptr;
    for (HeapTuple row;
         found == nullptr && (row = heap_getnext(scan, BackwardScanDirection)) != nullptr;) {
        if (TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(row->t_data)) &&
            HeapTupleHeaderGetCmin(row->t_data) > applied.last_message) {
            applied.last_message = HeapTupleHeaderGetCmin(row->t_data);
            found = heap_copytuple(row);
        }
    }
    table_endscan(scan);
    return found;
}

// InvalidOid for a message of another kind.
Oid sequence_in(HeapTuple message, Relation queue)
{
    const auto column = [&](const char *name) { return column_of(message, queue->rd_att, name); };
    if (DatumGetChar(column("message_type")) != 'S')
        return InvalidOid;
    const auto field = [&](const char *name) {
        return TextDatumGetCString(DirectFunctionCall2(json_object_field_text, column("message"),
                                                       CStringGetTextDatum(name)));
    };
    const Oid relid =
        get_relname_relid(field("sequence_name"), get_namespace_oid(field("schema_name"), true));
    return get_rel_relkind(relid) == RELKIND_SEQUENCE ? relid : InvalidOid;
}

// Between inserting a message and acting on it, the worker looks the queue up by name.
void look_for_message(Oid schema)
{
    const Oid relid = get_relname_relid("queue", schema);
    if (!OidIsValid(relid) || !TransactionIdIsValid(GetTopTransactionIdIfAny()) ||
        !OidIsValid(own_extension()) || relid != pglogical_table("queue"))
        return;
    if (applied.transaction != local_transaction_id())
        applied = Applied{local_transaction_id(), std::nullopt};

    Relation queue = table_open(relid, AccessShareLock);
    if (HeapTuple message = CheckRelationLockedByMe(queue, RowExclusiveLock, false)
                                ? new_message(queue)
                                : nullptr) {
        PushActiveSnapshot(GetTransactionSnapshot());
        follow_written_value();
        // The ceiling looks after itself, as in a restore, and locking it would hold up every ID.
        if (const Oid sequence = sequence_in(message, queue);
            OidIsValid(sequence) && sequence != ceiling_sequence() && is_generated(sequence))
            give_new_file(sequence);
        PopActiveSnapshot();
    }
    table_close(queue, AccessShareLock);
}

bool is_apply_worker()
{
    return MyBgworkerEntry != nullptr &&
           strcmp(MyBgworkerEntry->bgw_function_name, "pglogical_apply_main") == 0;
}

// Another role's function of such a name only causes needless work.
void expect_call(Oid function)
{
    const char *found = get_func_name(function);
    if (found == nullptr || get_func_namespace(function) != get_namespace_oid("pglogical", true))
        return;
    const std::string_view name = found;
    if (name == "synchronize_sequence" || name == "replication_set_add_sequence" ||
        name == "replication_set_add_all_sequences")
        expect_requests();
    else if (name == "create_subscription" || name == "alter_subscription_enable" ||
             name == "alter_subscription_interface")
        announce_subscription();
}

void access_object(ObjectAccessType access, Oid catalog, Oid object, int column, void *argument)
{
    if (next_object_access != nullptr)
        next_object_access(access, catalog, object, column, argument);

    if (access == OAT_FUNCTION_EXECUTE && object >= FirstNormalObjectId)
        expect_call(object);
    else if (access == OAT_NAMESPACE_SEARCH && is_apply_worker())
        look_for_message(object);
}

} // namespace

// pglogical may come after us in the list.
void watch_pglogical()
{
    is_watching = strstr(shared_preload_libraries_string, "pglogical") != nullptr;
    if (is_watching)
        next_object_access = std::exchange(object_access_hook, access_object);
}

void tell_pglogical_of_binding(Oid relid)
{
    if (is_watching)
        before_commit(
            [](Datum changed) {
                if (requesting != local_transaction_id()) // which ends by looking at all
                    as_pglogical([&] { update_holds(DatumGetObjectId(changed)); });
            },
            ObjectIdGetDatum(relid));
}

} // namespace snowflake
