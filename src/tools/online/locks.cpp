#include "tools/online/locks.h"

#include "pg/clock.h"
#include "pg/spi.h"
#include "pg/transaction.h"
#include "pg/wait.h"

namespace snowflake
{
namespace
{

// The sooner we look for a deadlock, the surer we are the one to give way. The same look cancels an
// autovacuum that is in the way.
constexpr Millis deadlock_check{10};

// What the work may wait for a lock even after the deadline, as for one to extend a catalog.
constexpr Millis least_wait{50};

constexpr Millis silent_wait{2000};
constexpr Millis longest_pause{10'000};

void set_local(const char *setting, Millis value)
{
    set_config_option(setting, psprintf("%lld", static_cast<long long>(value.count())), PGC_SUSET,
                      PGC_S_SESSION, GUC_ACTION_LOCAL, true, 0, false);
}

bool is_timeout(const ErrorData *error)
{
    return error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE;
}

bool is_about_locks(const ErrorData *error)
{
    return is_timeout(error) || error->sqlerrcode == ERRCODE_T_R_DEADLOCK_DETECTED;
}

Millis left_until(Uptime deadline)
{
    return std::chrono::floor<Millis>(deadline - uptime());
}

// A wait looks for a deadlock only once. So it is begun again after each `slice`, before a client
// that has closed a cycle since would look. A deadlock is an error.
bool lock_by(Uptime deadline, Millis slice, Oid relid, LOCKMODE mode)
{
    if (ConditionalLockRelationOid(relid, mode))
        return true;
    const auto wait = [&] {
        set_local("lock_timeout", std::max(Millis{1}, std::min(slice, left_until(deadline))));
        InvalidateCatalogSnapshot(); // CREATE INDEX CONCURRENTLY would wait for it
        LockRelationOid(relid, mode);
        CHECK_FOR_INTERRUPTS(); // the timeout may have come with the lock
        return true;
    };
    while (left_until(deadline) > Millis{0})
        if (in_subtransaction(wait, is_timeout) == nullptr)
            return true;
    return false;
}

// Clients take the tables in any order, and those that have one and need the next are a deadlock.
// So each try begins with the relation at which the last one failed. Every other try first stops
// the writers alone: an insert needs its parent table for the foreign key, but only to read it.
bool lock_all(const List *relations, Uptime deadline, Millis slice)
{
    List *order = list_copy(relations);
    for (bool stops_writers = false; left_until(deadline) > Millis{0};
         stops_writers = !stops_writers) {
        Oid awaited = InvalidOid;
        bool is_first = true, has_all = false;
        const auto lock_each = [&](const List *list, LOCKMODE mode) {
            foreach_oid(relid, list) {
                awaited = relid;
                if (!lock_by(deadline, std::exchange(is_first, false) ? Millis::max() : slice,
                             relid, mode))
                    return false;
            }
            return true;
        };
        const auto lock = [&] {
            has_all = (!stops_writers || lock_each(relations, ShareLock)) &&
                      lock_each(order, AccessExclusiveLock);
            return has_all;
        };
        if (in_subtransaction(lock, is_about_locks) == nullptr)
            return has_all;
        order = lcons_oid(awaited, list_delete_oid(order, awaited));
    }
    return false;
}

template <typename Wait>
void wait_aloud(Wait wait)
{
    const auto briefly = [&] {
        set_local("lock_timeout", silent_wait);
        InvalidateCatalogSnapshot();
        wait();
        CHECK_FOR_INTERRUPTS();
    };
    if (error_of(briefly, is_timeout) == nullptr)
        return;
    ereport(NOTICE, errmsg("waiting for another transaction to end"),
            errhint("pg_blocking_pids(%d) gives its process. The wait blocks nobody.", MyProcPid));
    InvalidateCatalogSnapshot();
    wait();
}

// No column has this number. online.sql finds the lock in pg_locks.
LOCKTAG claim_on(Oid relid)
{
    LOCKTAG tag;
    SET_LOCKTAG_OBJECT(tag, MyDatabaseId, RelationRelationId, relid, PG_INT16_MAX);
    return tag;
}

} // namespace

void wait_for_users(const List *relations, LOCKMODE mode)
{
    List *tags = NIL;
    foreach_oid(relid, relations) {
        auto *tag = static_cast<LOCKTAG *>(palloc(sizeof(LOCKTAG)));
        SET_LOCKTAG_RELATION(*tag, MyDatabaseId, relid);
        tags = lappend(tags, tag);
    }
    wait_aloud([&] { WaitForLockersMultiple(tags, mode, false); });
}

// The second round is for transactions that have imported a snapshot during the first.
void wait_for_snapshots()
{
    TransactionId last = ReadNextTransactionId();
    TransactionIdRetreat(last);
    for (int round = 0; round < 2; ++round)
        wait_aloud([&] { WaitForOlderSnapshots(last, false); });
}

// A tenth of the time is left for the work. With the default settings, that also ends each try
// before any client has waited long enough to look for a deadlock.
bool try_with_locks(const List *relations, Millis timeout, bool (*work)(void *), void *argument)
{
    const Uptime deadline = uptime() + timeout - timeout / 10 + Millis{1};
    const Millis slice = std::max(2 * deadlock_check, Millis{DeadlockTimeout / 4});
    std::optional<bool> result;
    const auto lock_and_work = [&] {
        set_local("deadlock_timeout", deadlock_check);
        if (!lock_all(relations, deadline, slice))
            return false;
        set_local("lock_timeout",
                  std::clamp(left_until(deadline), std::min(least_wait, slice), slice));
        PushActiveSnapshot(GetTransactionSnapshot());
        result = work(argument);
        PopActiveSnapshot();
        return *result;
    };
    in_subtransaction(lock_and_work, is_about_locks);
    if (!result)
        ereport(NOTICE,
                errmsg("could not get the locks within %lld ms, and will try again",
                       static_cast<long long>(timeout.count())),
                errhint("If a widening keeps saying this, give it a longer lock_timeout."));
    return result.value_or(false);
}

void pause_after_tries(int tries, Millis timeout)
{
    const Millis pause = std::min(longest_pause, timeout * (1 << std::min(tries - 1, 3)));
    sleep_until(uptime() + pause, WaitFor::widening);
}

// PostgreSQL releases such a lock when a transaction aborts, and keeps it at a commit.
void claim(Oid relid, Millis patience)
{
    const LOCKTAG tag = claim_on(relid);
    const Uptime start = uptime();
    while (LockAcquire(&tag, ExclusiveLock, true, true) == LOCKACQUIRE_NOT_AVAIL) {
        if (elapsed_since(start) >= patience)
            ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
                    errmsg("%s is being widened by another connection", shown_name(relid)),
                    errhint("snowflake_widenings() shows its process. Wait for it, or stop it with "
                            "pg_cancel_backend()."));
        sleep_on_latch(deadlock_check, WaitFor::widening);
    }
}

void release_claim(Oid relid)
{
    const LOCKTAG tag = claim_on(relid);
    LockRelease(&tag, ExclusiveLock, true);
}

} // namespace snowflake
