#include "sequence/subscriptions.h"

#include "pg/transaction.h"
#include "sequence/keys/catalogs.h"

namespace snowflake
{
namespace
{

// The column `wanted` of each row in which the column `key` has `value`. Both are OIDs.
List *select_oids(Oid catalog_id, AttrNumber wanted, AttrNumber key, Oid value)
{
    List *found = NIL;
    for_each_row(catalog_id, InvalidOid, key, value, [&](HeapTuple row, TupleDesc descriptor) {
        bool is_null = false;
        found =
            lappend_oid(found, DatumGetObjectId(heap_getattr(row, wanted, descriptor, &is_null)));
    });
    list_sort(found, list_oid_cmp);
    return found;
}

// A B-tree has only its metapage until its first entry, and VACUUM never shortens it.
bool has_had_entries(Oid index_id)
{
    Relation index = index_open(index_id, AccessShareLock);
    const BlockNumber pages = RelationGetNumberOfBlocks(index);
    index_close(index, AccessShareLock);
    return pages > 1;
}

} // namespace

List *subscription_ids()
{
    static uint64 had_none_at;
    if (likely(had_none_at == subscriptions_version))
        return NIL;

    if (static bool is_watching; !std::exchange(is_watching, true)) {
        for (const SysCacheIdentifier cache : {SUBSCRIPTIONOID, SUBSCRIPTIONRELMAP})
            CacheRegisterSyscacheCallback(
                cache, [](Datum, CacheId, uint32) { ++subscriptions_version; }, 0);
    }
    const uint64 version = subscriptions_version;
    List *found = select_oids(SubscriptionRelationId, Anum_pg_subscription_oid,
                              Anum_pg_subscription_subdbid, MyDatabaseId);
    if (found == NIL)
        had_none_at = version;
    return found;
}

Oid pglogical_table(const char *name)
{
    return table_of_extension("pglogical", "pglogical", name);
}

List *pglogical_subscriptions()
{
    const Oid relid = pglogical_table("subscription");
    if (!OidIsValid(relid))
        return NIL;

    List *found = NIL;
    Relation table = table_open(relid, AccessShareLock);
    SysScanDesc scan = systable_beginscan(table, InvalidOid, false, nullptr, 0, nullptr);
    while (HeapTuple row = systable_getnext(scan)) {
        const auto column = [&](const char *name) { return column_of(row, table->rd_att, name); };
        if (!DatumGetBool(column("sub_enabled")))
            continue;
        // Its own id is a hash of its name, and so comes again.
        const Oid id = hash_combine(murmurhash32(HeapTupleHeaderGetRawXmin(row->t_data)),
                                    DatumGetObjectId(column("sub_id")));
        const char *name = pstrdup(NameStr(*DatumGetName(column("sub_name"))));
        for_each_row(pglogical_table("node_interface"), InvalidOid, 1,
                     DatumGetObjectId(column("sub_origin_if")), [&](HeapTuple node, TupleDesc its) {
                         found = lappend(
                             found,
                             new (palloc(sizeof(PglogicalSubscription))) PglogicalSubscription{
                                 id, name, TextDatumGetCString(column_of(node, its, "if_dsn"))});
                     });
    }
    systable_endscan(scan);
    table_close(table, AccessShareLock);
    return found;
}

void announce_subscription()
{
    CacheInvalidateCatalog(SubscriptionRelRelationId);
}

bool has_ever_subscribed()
{
    const Oid other = pglogical_table("subscription");
    return has_had_entries(SubscriptionRelSrrelidSrsubidIndexId) ||
           (OidIsValid(other) && pglogical_subscriptions() == NIL &&
            has_had_entries(get_relname_relid("subscription_pkey", get_rel_namespace(other))));
}

List *subscribed_tables(Oid subscription)
{
    return select_oids(SubscriptionRelRelationId, Anum_pg_subscription_rel_srrelid,
                       Anum_pg_subscription_rel_srsubid, subscription);
}

const char *synchronization_blocker(Oid sequence)
{
    foreach_oid(id, subscriptions_have_sequences ? subscription_ids() : NIL) {
        XLogRecPtr lsn = InvalidXLogRecPtr;
        const char state = GetSubscriptionRelState(id, sequence, &lsn);
        if (state == SUBREL_STATE_UNKNOWN || state == SUBREL_STATE_READY)
            continue;
        if (const Subscription *found = GetSubscription(id, true); found && found->enabled)
            return psprintf("Subscription \"%s\" has yet to synchronize it, which could set it "
                            "back. Wait for that, or disable the subscription meanwhile.",
                            found->name);
    }
    return nullptr;
}

const char *conninfo_of(Subscription &subscription)
{
    if (!conninfo_can_fail)
        return subscription_conninfo(subscription);
    const char *conninfo = nullptr;
    error_of([&] { conninfo = subscription_conninfo(subscription); });
    return conninfo;
}

bool speaks_for_database(const Subscription &subscription)
{
    return has_privs_of_role(subscription.owner, ROLE_PG_DATABASE_OWNER);
}

} // namespace snowflake
