#include "sequence/subscriptions.h"

#include "pg/transaction.h"

namespace snowflake
{
namespace
{

// The column `wanted` of each row in which the column `key` has `value`. Both are OIDs.
List *select_oids(Oid catalog_id, AttrNumber wanted, AttrNumber key, Oid value)
{
    ScanKeyData condition;
    ScanKeyInit(&condition, key, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(value));
    Relation catalog = table_open(catalog_id, AccessShareLock);
    SysScanDesc scan = systable_beginscan(catalog, InvalidOid, false, nullptr, 1, &condition);
    List *found = NIL;
    while (HeapTuple row = systable_getnext(scan)) {
        bool is_null = false;
        found = lappend_oid(found, DatumGetObjectId(heap_getattr(
                                       row, wanted, RelationGetDescr(catalog), &is_null)));
    }
    systable_endscan(scan);
    table_close(catalog, AccessShareLock);
    list_sort(found, list_oid_cmp);
    return found;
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

// A B-tree has only its metapage until its first entry, and VACUUM never shortens it.
bool has_ever_subscribed()
{
    Relation index = index_open(SubscriptionRelSrrelidSrsubidIndexId, AccessShareLock);
    const BlockNumber pages = RelationGetNumberOfBlocks(index);
    index_close(index, AccessShareLock);
    return pages > 1;
}

List *subscribed_tables(Oid subscription)
{
    return select_oids(SubscriptionRelRelationId, Anum_pg_subscription_rel_srrelid,
                       Anum_pg_subscription_rel_srsubid, subscription);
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
