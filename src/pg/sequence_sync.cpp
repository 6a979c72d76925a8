#include "pg/sequence_sync.h"

#include "pg/catalog.h"

namespace snowflake
{

#if PG_VERSION_NUM >= 190000

List *pending_sequences(Oid subscription)
{
    List *relids = NIL;
    foreach_ptr(const SubscriptionRelState, state,
                GetSubscriptionRelations(subscription, false, true, true))
        relids = lappend_oid(relids, state->relid);
    return relids;
}

void mark_synchronized(Oid subscription, Oid relid, XLogRecPtr publisher_lsn)
{
    UpdateSubscriptionRelState(subscription, relid, SUBREL_STATE_READY, publisher_lsn, false);
}

bool refreshes_sequences(const Node *statement)
{
    return IsA(statement, AlterSubscriptionStmt) &&
           reinterpret_cast<const AlterSubscriptionStmt *>(statement)->kind ==
               ALTER_SUBSCRIPTION_REFRESH_SEQUENCES;
}

bool may_set_sequence(const Subscription &subscription, Oid relid)
{
    return pg_class_aclcheck(relid, subscription.owner, ACL_UPDATE) == ACLCHECK_OK ||
           member_can_set_role(subscription.owner, relation_owner(relid));
}

// The first column is a place in `relids`.
static const char *query_for(const List *relids, const char *provider)
{
    StringInfo names = makeStringInfo();
    int place = 0;
    foreach_oid(relid, relids) {
        Relation sequence = relation_open(relid, AccessShareLock);
        appendStringInfo(names, "%s(%d, %s, %s)", place > 0 ? ", " : "", place,
                         quote_literal_cstr(get_namespace_name(RelationGetNamespace(sequence))),
                         quote_literal_cstr(RelationGetRelationName(sequence)));
        relation_close(sequence, AccessShareLock);
        ++place;
    }
    // The connection has an empty search_path. A plain join could pair up all the sequences that
    // share a name, as those of tenants do, before it looks at their schemas.
    return psprintf("SELECT place, last_value, is_called, page_lsn, "
                    "(SELECT label FROM pg_seclabel WHERE objoid = c.oid AND objsubid = 0 "
                    "AND classoid = 'pg_class'::regclass AND provider = %s) "
                    "FROM (VALUES %s) wanted (place, schema, name), "
                    "LATERAL (SELECT oid FROM pg_class WHERE relname = name::name AND "
                    "relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = schema::name) "
                    "OFFSET 0) c, pg_get_sequence_data(c.oid)",
                    quote_literal_cstr(provider), names->data);
}

// Returns what is to be said of a sequence that it has not filled in.
static const char *ask(Subscription &subscription, const char *query, const List *sequences)
{
    load_file("libpqwalreceiver", false);
    char *error = nullptr;
    WalReceiverConn *connection =
        walrcv_connect(subscription_conninfo(subscription), true, true,
                       must_use_password(subscription), subscription.name, &error);
    if (connection == nullptr)
        return psprintf("The publisher cannot be reached: %s", error);

    constexpr std::array<Oid, 5> types{INT4OID, INT8OID, BOOLOID, PG_LSNOID, TEXTOID};
    WalRcvExecResult *volatile result = nullptr;
    PG_TRY();
    {
        result = walrcv_exec(connection, query, types.size(), types.data());
    }
    PG_FINALLY();
    {
        walrcv_disconnect(connection);
    }
    PG_END_TRY();
    if (result->status != WALRCV_OK_TUPLES)
        return psprintf("The publisher has not answered: %s", result->err);

    TupleTableSlot *row = MakeSingleTupleTableSlot(result->tupledesc, &TTSOpsMinimalTuple);
    while (tuplestore_gettupleslot(result->tuplestore, true, false, row)) {
        slot_getallattrs(row);
        const Datum *values = row->tts_values;
        const int place = DatumGetInt32(values[0]);
        if (place < 0 || place >= list_length(sequences) ||
            std::count(row->tts_isnull, row->tts_isnull + 4, true) > 0)
            continue;
        auto &sequence = *static_cast<PublishedSequence *>(list_nth(sequences, place));
        sequence = {sequence.relid,
                    nullptr,
                    DatumGetInt64(values[1]),
                    DatumGetBool(values[2]),
                    DatumGetUInt64(values[3]),
                    row->tts_isnull[4] ? nullptr : TextDatumGetCString(values[4])};
    }
    ExecDropSingleTupleTableSlot(row);
    walrcv_clear_result(result);
    return "The publisher has no such sequence, or does not let the subscription read it.";
}

List *read_published(Subscription &subscription, const List *relids, const char *provider)
{
    List *sequences = NIL;
    foreach_oid(relid, relids)
        sequences = lappend(sequences, new (palloc(sizeof(PublishedSequence)))
                                           PublishedSequence{relid, "", 0, false, 0, nullptr});
    const char *failure = ask(subscription, query_for(relids, provider), sequences);
    foreach_ptr(PublishedSequence, sequence, sequences) {
        if (sequence->failure != nullptr)
            sequence->failure = failure;
    }
    return sequences;
}

#else

// No sequence is ever pending, so there is no call of the functions after this one.
List *pending_sequences(Oid /*subscription*/)
{
    return NIL;
}

void mark_synchronized(Oid /*subscription*/, Oid /*relid*/, XLogRecPtr /*publisher_lsn*/)
{
    pg_unreachable();
}

bool refreshes_sequences(const Node * /*statement*/)
{
    pg_unreachable();
}

bool may_set_sequence(const Subscription & /*subscription*/, Oid /*relid*/)
{
    pg_unreachable();
}

List *read_published(Subscription & /*subscription*/, const List * /*relids*/,
                     const char * /*provider*/)
{
    pg_unreachable();
}

#endif

} // namespace snowflake
