#include "snowflake/source.h"

#include <unistd.h>

#include "pg/catalog.h"
#include "sequence/keys/columns.h"
#include "sequence/label.h"
#include "sequence/takeover.h"

namespace snowflake
{

List *(*ask_sources_hook)(const List *sources, Millis patience);

namespace
{

// None of these guards other data, so no memory order matters.
struct SourceState {
    explicit SourceState(int /*tranche*/) {}

    std::atomic<bool> has_passed_primary{false}; // spares new connections a read of the list

    // Hashes of subscriptions with their tables, of which none has a Snowflake key.
    std::array<std::atomic<uint32>, 64> unrelated{};
};

Shared<SourceState> state{"sources"};

// A subscription's OID is unique in the server, but a relation of its database may have it too.
bool has_passed(Oid subscription)
{
    return is_handled(InvalidOid, subscription);
}

// With their partitions, and the tables that they are partitions of.
List *tables_with_snowflake_keys()
{
    List *users = NIL;
    for (const char *name : {"snowflake_id", "snowflake_nextval", "snowflake_sharded_id"})
        users = list_concat(users, tables_using(ProcedureRelationId, own_function(name)));
    foreach_oid(sequence, bound_sequences()) {
        if (binding_of(sequence).kind == Binding::snowflake)
            users = list_concat(users, tables_using(RelationRelationId, sequence));
    }

    List *tables = NIL;
    foreach_oid(table, users) {
        tables = list_concat(tables, find_all_inheritors(table, NoLock, nullptr));
        tables = list_concat(tables, get_partition_ancestors(table));
    }
    return tables;
}

bool fills_snowflake_key(Oid subscription)
{
    const List *filled = subscribed_tables(subscription);
    uint32 hash = murmurhash32(subscription);
    foreach_oid(table, filled)
        hash = hash_combine(hash, murmurhash32(table));
    std::atomic<uint32> &unrelated = state->unrelated[subscription % state->unrelated.size()];
    if (filled == NIL || unrelated == hash)
        return false;

    ListCell *end = list_head(filled) + list_length(filled);
    foreach_oid(table, tables_with_snowflake_keys()) {
        if (const ListCell *found = std::lower_bound(
                list_head(filled), end, table,
                [](const ListCell &cell, Oid wanted) { return cell.oid_value < wanted; });
            found != end && found->oid_value == table)
            return true;
    }
    unrelated = hash;
    return false;
}

struct Pending {
    List *sources = NIL;
    bool is_all = true; // false if another role or another layout would have more to ask
};

Pending pending_sources(const Layout &layout)
{
    Pending pending;
    if (!state->has_passed_primary) {
        if (last_takeover().id == 0 || has_passed(InvalidOid))
            state->has_passed_primary = true;
        else if (Source *source = physical_source())
            pending.sources = lappend(pending.sources, source);
        else // so that a primary_conninfo which is set later cannot stop this server
            set_handled(InvalidOid, InvalidOid);
    }

    foreach_oid(id, subscription_ids()) {
        Subscription *subscription = GetSubscription(id, true);
        if (subscription == nullptr || !subscription->enabled || has_passed(id) ||
            !fills_snowflake_key(id))
            continue;
        Source *publisher = publisher_of(*subscription);
        if (layout.worker_bits == 0 || publisher == nullptr ||
            !(speaks_for_database(*subscription) || subscription->owner == GetUserId()))
            pending.is_all = false;
        else
            pending.sources = lappend(pending.sources, publisher);
    }

    // pglogical's workers run as a superuser, so each of its subscriptions speaks for the database.
    foreach_ptr(const PglogicalSubscription, other, pglogical_subscriptions()) {
        if (has_passed(other->id))
            continue;
        if (layout.worker_bits == 0)
            pending.is_all = false;
        else
            pending.sources = lappend(pending.sources,
                                      new (palloc(sizeof(Source)))
                                          Source{other->id, other->name, other->conninfo, false});
    }
    return pending;
}

const char *describe(const Source &source)
{
    return OidIsValid(source.subscription)
               ? psprintf("the publisher of subscription \"%s\"", source.name)
               : "the server that primary_conninfo names";
}

[[noreturn]] void report_twin(const SourceAnswer &twin, const Layout &layout,
                              const WorkerGrant &grant)
{
    std::array<char, 256> host{};
    gethostname(host.data(), host.size() - 1);
    const char *detail =
        psprintf("This server, %s:%d, would repeat the IDs of %s, %s, which runs as a primary.",
                 host.data(), PostPortNumber, twin.address, describe(*twin.source));

    if (layout.worker_bits == 0)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("layout \"%s\" has no worker field to tell this server from its source",
                       layout_name(layout).data()),
                errdetail("%s", detail),
                errhint("Stop the source. If their IDs will never meet, clear primary_conninfo "
                        "here instead, and reload the configuration."));
    const char *cure = grant.is_leased ? "Leave that id out of pg_snowflake.worker_pool"
                       : worker_source(snowflake_settings()) == WorkerSource::halves
                           ? "Give this server another pg_snowflake.machine_id"
                           : "Give this server another pg_snowflake.worker_id";
    ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("this server and its source both have worker id %lld",
                   static_cast<long long>(grant.worker)),
            errdetail("%s", detail),
            errhint("%s and reload the configuration, or stop the source.", cure));
}

void ask_and_pass(const List *sources, const Layout &layout, const WorkerGrant &grant)
{
    const List *answers =
        ask_patiently([sources](Millis patience) { return ask_sources_hook(sources, patience); });
    List *answered = NIL;
    foreach_ptr(const SourceAnswer, answer, answers) {
        if (answer->is_other_primary &&
            (layout.worker_bits == 0 || static_worker(answer->ids, layout) == grant.worker))
            report_twin(*answer, layout, grant);
        answered = lappend_oid(answered, answer->source->subscription);
    }

    foreach_ptr(const Source, source, sources) {
        if (!list_member_oid(answered, source->subscription))
            ereport(LOG, errmsg("could not ask %s for its worker id", describe(*source)),
                    errhidestmt(true));
        set_handled(InvalidOid, source->subscription);
    }
}

void check_sources(const Layout &layout, const WorkerGrant &grant)
{
    // What was left out last time stays out while the role and the kind of layout are the same.
    static std::tuple<uint64, Oid, bool> checked;
    const std::tuple now{subscriptions_version, GetUserId(), layout.worker_bits == 0};
    if (sources_passed_at == subscriptions_version || checked == now)
        return;

    Pending pending = pending_sources(layout);
    if (pending.sources != NIL) {
        // One connection of a database asks, and the others find that it has passed.
        LockDatabaseObject(SubscriptionRelationId, InvalidOid, 0, ExclusiveLock);
        pending = pending_sources(layout);
        if (pending.sources != NIL)
            ask_and_pass(pending.sources, layout, grant);
        UnlockDatabaseObject(SubscriptionRelationId, InvalidOid, 0, ExclusiveLock);
    }
    checked = now;
    if (pending.is_all)
        sources_passed_at = std::get<0>(now);
}

} // namespace

Shared<CancelledWait> cancelled_wait{"cancelled inquiries"};

Source *physical_source()
{
    if (PrimaryConnInfo == nullptr || PrimaryConnInfo[0] == '\0')
        return nullptr;
    return new (palloc(sizeof(Source))) Source{InvalidOid, "", pstrdup(PrimaryConnInfo), false};
}

Source *publisher_of(Subscription &subscription)
{
    const char *conninfo = conninfo_of(subscription);
    if (conninfo == nullptr)
        return nullptr;
    return new (palloc(sizeof(Source)))
        Source{subscription.oid, subscription.name, conninfo, must_use_password(subscription)};
}

void require_own_worker_id(const Layout &layout, const WorkerGrant &grant)
{
    check_sources(layout, grant);
    if (cluster_hooks != nullptr)
        cluster_hooks->check_worker_id(layout, grant);
}

} // namespace snowflake
