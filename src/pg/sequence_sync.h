// The sequences of a logical subscription, which came with PostgreSQL 19.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

// The OIDs of the sequences that wait for PostgreSQL's worker to synchronize them.
List *pending_sequences(Oid subscription);

// Keeps that worker from a sequence, until the next REFRESH SEQUENCES.
void mark_synchronized(Oid subscription, Oid relid, XLogRecPtr publisher_lsn);

// Whether the statement is ALTER SUBSCRIPTION ... REFRESH SEQUENCES.
bool refreshes_sequences(const Node *statement);

// Whether the subscription's owner could call setval() on the sequence, if need be after SET ROLE.
bool may_set_sequence(const Subscription &subscription, Oid relid);

struct PublishedSequence {
    Oid relid;           // of the sequence with the same name here
    const char *failure; // why the rest is not known, or null
    int64 last_value;
    bool is_called;
    XLogRecPtr lsn;
    const char *label; // or null
};

// Asks the publisher for the sequences, and for their security labels from `provider`. Returns a
// PublishedSequence for each.
List *read_published(Subscription &subscription, const List *relids, const char *provider);

} // namespace snowflake
