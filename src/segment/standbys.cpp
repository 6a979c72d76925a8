#include "segment/standbys.h"

#include <functional>

#include "core/atomics.h"
#include "pg/function.h"
#include "pg/wait.h"

namespace snowflake
{

Shared<Standbys> standbys{"standbys",
                          [] { return sizeof(Standbys) + MaxBackends * sizeof(SlotKey); }};

namespace
{

// How far the sender's standby has flushed, or nothing unless the sender feeds a physical standby.
// Backups and pg_receivewal apply no WAL, and a logical subscriber's sender has a database. A
// standby that reports more than it was sent got that WAL from another server, and does not count.
std::optional<XLogRecPtr> flushed_through(WalSnd &sender)
{
    SpinLockAcquire(&sender.mutex);
    const pid_t pid = sender.pid;
    const XLogRecPtr sent = sender.sentPtr;
    const XLogRecPtr flushed = sender.flush;
    const XLogRecPtr applied = sender.apply;
    SpinLockRelease(&sender.mutex);

    if (pid == 0 || applied == InvalidXLogRecPtr || flushed > sent)
        return std::nullopt;
    const PGPROC *process = BackendPidGetProc(pid);
    if (process == nullptr || process->databaseId != InvalidOid)
        return std::nullopt;
    return flushed;
}

void end_wait(int /*code*/, Datum word)
{
    *reinterpret_cast<std::atomic<SlotKey> *>(DatumGetPointer(word)) = 0;
}

} // namespace

Standbys::Standbys(int tranche) : minimum_(tranche)
{
    std::uninitialized_fill_n(waits(), MaxBackends, 0);
}

int Standbys::poll()
{
    // A standby records no positions: after its promotion it may write other WAL at positions that
    // a cascading standby has reached.
    const bool is_primary = !RecoveryInProgress();

    // The furthest positions, in falling order, and room for one more.
    std::array<XLogRecPtr, most_standbys + 1> furthest{};
    int count = 0;
    for (int index = 0; index < max_wal_senders; ++index) {
        if (const auto flushed = flushed_through(WalSndCtl->walsnds[index])) {
            furthest.back() = *flushed;
            std::sort(furthest.begin(), furthest.end(), std::greater{});
            ++count;
        }
    }
    for (int index = 0; is_primary && index < std::min(count, most_standbys); ++index)
        raise_to(flushed_by_[index], furthest[index]);
    return count;
}

void Standbys::await(XLogRecPtr lsn, Oid sequence)
{
    const auto have_it = [&] {
        poll();
        return are_known_to_have(lsn);
    };
    if (are_known_to_have(lsn) || have_it())
        return;

    // The entry in waits() is only for monitoring. Only backends and workers draw, and they are the
    // first MaxBackends entries of allProcs.
    const ptrdiff_t backend = MyProc - ProcGlobal->allProcs;
    Assert(backend < MaxBackends);
    const Datum word = PointerGetDatum(&waits()[backend]);
    waits()[backend] = slot_key(sequence);
    PG_ENSURE_ERROR_CLEANUP(end_wait, word);
    {
        for (int64 round = 0; !have_it(); ++round) {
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

SQL_FUNCTION(segment_standbys)
{
    // Called for its side effect: it publishes a reloaded min_standbys to waiting backends that
    // cannot read the configuration themselves.
    standbys->minimum();
    PG_RETURN_INT32(standbys->poll());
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
