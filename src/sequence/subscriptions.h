// This database's logical subscriptions, which bring keys that another server has drawn.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

// Changes whenever a subscription or its list of tables may have, and is never 0. It counts from
// the first call of subscription_ids().
inline uint64 subscriptions_version = 1;

// The OIDs of the subscriptions, enabled or not. If there is none, it costs one comparison.
List *subscription_ids();

// InvalidOid unless this database has pglogical.
Oid pglogical_table(const char *name);

struct PglogicalSubscription {
    Oid id; // of our own making, and new whenever the subscription is created or changed
    const char *name;
    const char *conninfo;
};

// The enabled ones. pglogical does not record which tables they fill.
List *pglogical_subscriptions();

// Call it in a transaction that may add to that list.
void announce_subscription();

// Whether a subscription has ever had a table here, even if it has been dropped since. Rebuilding
// the catalogs' indexes forgets a dropped one. pglogical's count once none is enabled, since until
// then their keys may be those of a second writer.
bool has_ever_subscribed();

// The OIDs of the tables that a subscription fills, in ascending order.
List *subscribed_tables(Oid subscription);

// From PostgreSQL 19, a subscription's worker overwrites the sequences that were native when it
// made them due. If it has yet to, this says so, and what to do. Otherwise it is null.
const char *synchronization_blocker(Oid sequence);

// Null if the subscription names a foreign server that its owner cannot use.
const char *conninfo_of(Subscription &subscription);

// Whether its owner may stop the IDs of other roles, as the database's owner can in any case.
bool speaks_for_database(const Subscription &subscription);

} // namespace snowflake
