#include "sequence/standbys.h"

#include <functional>

#include "core/atomics.h"
#include "pg/function.h"
#include "pg/wait.h"
#include "sequence/durability.h"

namespace snowflake
{

Shared<Standbys> standbys{"standbys", Standbys::size};

constexpr std::chrono::minutes patience{1};

// What we know of the process in one of PostgreSQL's slots for WAL senders.
struct Standbys::Sender {
    pid_t pid = 0;
    bool is_physical = false;
    bool counts = false;

    // While it counts, the record that callers have waited for since `since`. Once it has been
    // given up, the end of our WAL at that recent time, which it must reach to count again.
    bool is_given_up = false;
    XLogRecPtr due = InvalidXLogRecPtr;
    Uptime since{};

    // How far the sender's standby has flushed, or nothing unless it feeds a physical standby.
    std::optional<XLogRecPtr> look(WalSnd &sender, XLogRecPtr awaited);

private:
    void judge(XLogRecPtr flushed, XLogRecPtr awaited);
};

// Backups and pg_receivewal apply no WAL, and a logical subscriber's sender has a database. A
// standby that reports more than it was sent got that WAL from another server.
std::optional<XLogRecPtr> Standbys::Sender::look(WalSnd &sender, XLogRecPtr awaited)
{
    SpinLockAcquire(&sender.mutex);
    const pid_t process = sender.pid;
    const bool has_caught_up = sender.state >= WALSNDSTATE_STREAMING;
    const XLogRecPtr sent = sender.sentPtr;
    const XLogRecPtr flushed = sender.flush;
    const XLogRecPtr applied = sender.apply;
    SpinLockRelease(&sender.mutex);

    if (process != pid) {
        if (counts)
            ereport(LOG, errmsg("pg_snowflake has given up the standby of WAL sender %d", pid),
                    errdetail("It has disconnected."), errhidestmt(true));
        const PGPROC *entry = process != 0 ? BackendPidGetProc(process) : nullptr;
        *this = {process, entry != nullptr && entry->databaseId == InvalidOid};
    }
    counts = false;
    if (!is_physical || applied == InvalidXLogRecPtr || flushed > sent)
        return std::nullopt;
    if (has_caught_up)
        judge(flushed, awaited);
    return flushed;
}

// The minute is the standby's and not a caller's, so it also ends if every caller times out sooner.
void Standbys::Sender::judge(XLogRecPtr flushed, XLogRecPtr awaited)
{
    if (flushed >= due) {
        is_given_up = false;
        due = flushed < awaited ? awaited : InvalidXLogRecPtr;
        if (due != InvalidXLogRecPtr)
            since = uptime();
    } else if (elapsed_since(since) >= (is_given_up ? Millis{1000} : patience)) {
        if (!std::exchange(is_given_up, true))
            ereport(LOG, errmsg("pg_snowflake has given up the standby of WAL sender %d", pid),
                    errdetail("It has kept callers waiting for a minute."),
                    errhint("Until it has caught up, a failover to it can repeat values."),
                    errhidestmt(true));
        due = GetXLogWriteRecPtr();
        since = uptime();
    }
    counts = !is_given_up;
}

size_t Standbys::size()
{
    return sizeof(Standbys) + max_wal_senders * sizeof(Sender) + MaxBackends * sizeof(SlotKey);
}

Standbys::Standbys(int tranche) : minimum_(tranche)
{
    LWLockInitialize(&lock_, tranche);
    std::uninitialized_fill_n(senders(), max_wal_senders, Sender{});
    std::uninitialized_fill_n(waits(), MaxBackends, 0);
}

std::atomic<SlotKey> *Standbys::waits()
{
    return reinterpret_cast<std::atomic<SlotKey> *>(senders() + max_wal_senders);
}

void Standbys::define_setting()
{
    define_integer_setting("pg_snowflake.min_standbys",
                           "How many standbys must have a range before its values are used.",
                           own_minimum_, 0, largest_minimum);
}

Standbys::Poll Standbys::poll(XLogRecPtr awaited)
{
    // A standby records no positions: after its promotion it may write other WAL at positions that
    // a cascading standby has reached.
    const bool is_primary = !RecoveryInProgress();

    // The furthest positions, in falling order, and room for one more.
    std::array<XLogRecPtr, largest_minimum + 1> furthest{};
    Poll result{0, all_wal};
    LWLockAcquire(&lock_, LW_EXCLUSIVE);
    for (int index = 0; index < max_wal_senders; ++index) {
        Sender &sender = senders()[index];
        if (const auto flushed = sender.look(WalSndCtl->walsnds[index], awaited)) {
            furthest.back() = *flushed;
            std::sort(furthest.begin(), furthest.end(), std::greater{});
            ++result.connected;
            if (sender.counts)
                result.flushed = std::min(result.flushed, *flushed);
        }
    }
    LWLockRelease(&lock_);

    for (int index = 0; is_primary && index < std::min(result.connected, largest_minimum); ++index)
        raise_to(flushed_by_[index], furthest[index]);
    return result;
}

bool Standbys::has_given_up(pid_t sender)
{
    LWLockAcquire(&lock_, LW_SHARED);
    const bool found = std::any_of(senders(), senders() + max_wal_senders, [&](const Sender &each) {
        return each.pid == sender && each.is_given_up;
    });
    LWLockRelease(&lock_);
    return found;
}

static void end_wait(int /*code*/, Datum word)
{
    *reinterpret_cast<std::atomic<SlotKey> *>(DatumGetPointer(word)) = 0;
}

void Standbys::await(XLogRecPtr by_minimum, XLogRecPtr by_all, Oid sequence)
{
    const auto have_them = [&] {
        return poll(by_all).flushed >= by_all && minimum_has(by_minimum);
    };
    if ((by_all == InvalidXLogRecPtr && minimum_has(by_minimum)) || have_them())
        return;

    // Only backends and workers draw, and they are the first MaxBackends entries of allProcs.
    const ptrdiff_t backend = MyProc - ProcGlobal->allProcs;
    Assert(backend < MaxBackends);
    const Datum word = PointerGetDatum(&waits()[backend]);
    waits()[backend] = slot_key(sequence);
    PG_ENSURE_ERROR_CLEANUP(end_wait, word);
    {
        for (int64 round = 0; !have_them(); ++round) {
            sleep_for_standbys(round);
            // Lowering min_standbys must end this wait, so the backend reloads in mid-statement. A
            // parallel query would discard the new values, so its leader relies on other backends
            // to publish them.
            if (!IsInParallelMode())
                reload_settings_if_asked();
        }
    }
    PG_END_ENSURE_ERROR_CLEANUP(end_wait, word);
    end_wait(0, word);
}

void await_counted_standbys(XLogRecPtr lsn)
{
    await_durable(lsn);
    standbys->await(InvalidXLogRecPtr, lsn, InvalidOid);
}

SQL_FUNCTION(segment_standbys)
{
    // Called for its side effect: it publishes a reloaded min_standbys to waiting backends that
    // cannot read the configuration themselves.
    standbys->minimum();
    PG_RETURN_INT32(standbys->poll().connected);
}

SQL_FUNCTION(segment_waits)
{
    begin_table(fcinfo);
    for (int index = 0; index < MaxBackends; ++index) {
        if (const SlotKey key = standbys->awaited_by(index); database_of(key) == MyDatabaseId)
            Row{}
                .add(ObjectIdGetDatum(static_cast<Oid>(key)))
                .add(Int32GetDatum(ProcGlobal->allProcs[index].pid))
                .append_to_table(fcinfo);
    }
    return 0;
}

} // namespace snowflake
