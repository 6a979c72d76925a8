#include "sequence/durability.h"

#include "pg/transaction.h"
#include "pg/wait.h"

namespace snowflake
{
namespace
{

XLogRecPtr flushed;
std::array<XLogRecPtr, NUM_SYNC_REP_WAIT_MODE> acknowledged;

// remote_apply needs no more than a flush, since a standby replays all it has when promoted.
int wait_mode()
{
    return synchronous_commit == SYNCHRONOUS_COMMIT_REMOTE_WRITE ? SYNC_REP_WAIT_WRITE
                                                                 : SYNC_REP_WAIT_FLUSH;
}

bool awaits_standbys(XLogRecPtr lsn)
{
    return SyncRepRequested() && lsn > acknowledged[wait_mode()] && has_synchronous_standbys();
}

} // namespace

bool known_durable(XLogRecPtr lsn)
{
    return lsn <= flushed && !awaits_standbys(lsn);
}

void await_durable(XLogRecPtr lsn)
{
    Assert(holds_no_lightweight_lock());
    if (lsn > flushed) {
        XLogFlush(lsn);
        flushed = lsn;
    }

    // SyncRepWaitForLSN() is meant for a commit that cannot be undone: it answers a cancel by
    // returning as if the standbys had the record. So poll the position that it waits for.
    for (int64 round = 0; awaits_standbys(lsn); ++round) {
        if (round > 0)
            sleep_for_standbys(round);
        LWLockAcquire(SyncRepLock, LW_SHARED);
        acknowledged[wait_mode()] = WalSndCtl->lsn[wait_mode()];
        LWLockRelease(SyncRepLock);
    }
}

void await_durable_at_commit(XLogRecPtr lsn)
{
    static XLogRecPtr due;
    static LocalTransactionId due_in;

    // A transaction that has an id waits for its commit record, which comes later.
    if (TransactionIdIsValid(GetTopTransactionIdIfAny()))
        return;
    if (due_in != local_transaction_id())
        before_commit([](Datum) { await_durable(due); }, 0);
    due_in = local_transaction_id();
    due = lsn;
}

} // namespace snowflake
