// Waiting for other transactions, and taking exclusive locks on tables that are in use.
#pragma once

#include "core/clock.h"
#include "pg/compat.h"

namespace snowflake
{

// Whoever calls a function here must have no snapshot, since what it waits for may wait for that.
// The first two block nobody.

// Waits for the transactions that now have a lock on one of the relations in conflict with `mode`.
void wait_for_users(const List *relations, LOCKMODE mode);

// Waits until every snapshot in this database sees what has been committed by now.
void wait_for_snapshots();

// Calls work(argument) with an exclusive lock on every relation, and a snapshot. The result is
// false, with all work undone, if those locks or any that the work needs are not to be had in time,
// or if the work returns false.
bool try_with_locks(const List *relations, Millis timeout, bool (*work)(void *), void *argument);

template <typename Work>
bool try_with_locks(const List *relations, Millis timeout, Work work)
{
    return try_with_locks(
        relations, timeout, [](void *closure) { return (*static_cast<Work *>(closure))(); }, &work);
}

// Lets the application recover from the last of so many tries.
void pause_after_tries(int tries, Millis timeout);

// Makes a relation's copy this call's, until release_claim() or an error. Raises an error if
// another call keeps it for longer than `patience`.
void claim(Oid relid, Millis patience);
void release_claim(Oid relid);

} // namespace snowflake
