// The durable mechanism behind both generators: raise an ordinary sequence, and hand nothing out
// from under the new value until its WAL record is durable (see durability.h).
//
// Lock order: the sequence's RowExclusiveLock, then a slot's lock, then the page's lock.
#pragma once

#include "sequence/bookmark.h"
#include "sequence/page_watch.h"

namespace snowflake
{

// Everything that can reveal a change to a sequence. All of it is needed: setval() sends no
// invalidation, a setval() to the same value changes only the LSN, and a nextval() that writes no
// WAL changes only the tuple.
struct SequenceState {
    XLogRecPtr lsn;
    int64 last_value;
    int64 log_count;
    int64 mark; // see SequencePage::set_mark()
    Oid file;   // InvalidOid in a state that matches no sequence
    bool is_called;

    bool operator==(const SequenceState &other) const
    {
        return lsn == other.lsn && last_value == other.last_value && log_count == other.log_count &&
               mark == other.mark && file == other.file && is_called == other.is_called;
    }
};

// Locks the sequence to the end of the top-level transaction, as nextval() does. That keeps out
// ALTER SEQUENCE, which copies the page to a new file and would lose a concurrent reservation.
void lock_as_nextval(Oid relid);

// The kind of a relation that the caller has locked, or 0 if there is none.
char relation_kind(Oid relid);

// Takes that lock, and opens the sequence.
Relation lock_sequence(Oid relid);

// Raises an error unless the transaction may write and the current role owns the relation. A
// missing relation passes. Call it before taking any lock, so that a role cannot block others by
// queueing for a lock on a sequence that it does not own.
void require_sequence_owner(Oid relid, const char *command);

// A sequence's only page, pinned until release().
class SequencePage
{
public:
    explicit SequencePage(Relation sequence) : sequence_(sequence), buffer_(ReadBuffer(sequence, 0))
    {
    }

    SequenceState lock_to_read() { return lock(false); }
    SequenceState lock_to_write() { return lock(true); }

    // Marks every value up to `last_value` as used, and writes a WAL record. A log count of 0 makes
    // a later nextval() write a record of its own. Any other count is only for a parked sequence,
    // on which nextval() fails.
    SequenceState write(int64 last_value, int64 log_count = 0, bool is_called = true);

    // Makes write() leave a positive number of up to 59 bits on the page. It is as durable as the
    // value, and lasts until anything else writes the page: nextval(), setval() or most forms of
    // ALTER SEQUENCE.
    void set_mark(int64 mark) { mark_ = mark; }

    // The caller holds the page's lock.
    std::optional<Bookmark> bookmark() const;

    // Makes write() store this. A page's first bookmark moves its tuple, so it must go into a file
    // that nobody else can be reading.
    void set_bookmark(const Bookmark &bookmark) { bookmark_ = bookmark; }

    // Starts a watch on the page as it is now. The caller holds the page's lock.
    PageWatch watch() const;

    void unlock()
    {
        is_locked_to_write_ = false;
        LockBuffer(buffer_, BUFFER_LOCK_UNLOCK);
    }

    // Unlocks the page too.
    void release() { UnlockReleaseBuffer(buffer_); }

private:
    SequenceState lock(bool exclusive);
    void store_bookmark();
    HeapTupleData tuple() const;
    SequenceState state() const;

    Relation sequence_;
    Buffer buffer_;
    int64 mark_ = 0;
    std::optional<Bookmark> bookmark_;
    bool is_locked_to_write_ = false;
};

SequenceState read_sequence(Relation sequence);
std::pair<SequenceState, std::optional<Bookmark>> read_with_bookmark(Relation sequence);
void write_sequence(Relation sequence, int64 last_value, int64 log_count = 0);

} // namespace snowflake
