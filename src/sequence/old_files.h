// Draws from a sequence that this transaction has given a new file.
//
// ALTER SEQUENCE copies the page to a new file, and a rollback or a crash brings the old file back,
// which knows nothing of the values drawn since. So such a draw raises the old files too. README.md
// has the argument.
#pragma once

#include "core/layout.h"
#include "sequence/open_sequence.h"

namespace snowflake
{

// The last record that a call has written, if any, and the value that it covers.
struct Raised {
    XLogRecPtr lsn = InvalidXLogRecPtr;
    int64 value = 0;
};

// Call this before returning the values from `first` to `last`. It makes them count as used,
// durably, in each file that a rollback could bring back. Those files are raised a little further,
// but never as far as `end`. The caller holds no lightweight lock.
Raised raise_old_files(const OpenSequence &sequence, int64 first, int64 last,
                       std::optional<int64> end = std::nullopt);

// The same for a Snowflake ID, but only in files whose own values are of that size. Returns whether
// there is such a file.
bool raise_old_files_near(const OpenSequence &sequence, int64 id);

// Whether there is a file to raise. After a restart there is none.
bool has_old_files(const OpenSequence &sequence);

// The catalogs do not always tell why a sequence has its present file, so the event triggers do.
void note_restart(Oid relid);
void note_rewrite(Oid relid);

// A sealed file cannot be raised. So for the file that an unbinding has replaced, raise_old_files()
// calls `pass`, which must keep the layout's later IDs above the value.
void note_unsealing(Oid relid, const Layout &layout, void (*pass)(const Layout &, int64));

// The last transaction in which this connection unbound a sequence. A rollback would bind that
// again, so until then its native values must raise the old files too.
inline LocalTransactionId unbinding_transaction = InvalidLocalTransactionId;

inline bool may_undo_unbinding()
{
    return unbinding_transaction == local_transaction_id();
}

} // namespace snowflake
