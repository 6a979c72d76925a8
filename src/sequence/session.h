// What one connection keeps about the sequences that it draws from, and the check that lets a
// statement go on with what an earlier one has found.
#pragma once

#include "core/range.h"
#include "pg/catalog.h"
#include "sequence/call_site.h"
#include "sequence/label.h"
#include "sequence/page.h"

namespace snowflake
{

struct SlotHeader;

// These move catalog_version. Call watch_catalogs() while the library loads. A change of binding is
// noted by bind/hooks.cpp.
void watch_catalogs();
void note_catalog_change();

// The lock of lock_as_nextval(), which is asked for only once in a transaction.
struct SequenceLock {
    Oid relid;
    LocalTransactionId taken_in = InvalidLocalTransactionId;

    // This processes the invalidations from any change to the sequence.
    void acquire()
    {
        if (taken_in != local_transaction_id()) {
            lock_as_nextval(relid);
            taken_in = local_transaction_id();
        }
    }
};

// "The sequence is as it was."
//
// Before it draws, a statement must lock the sequence, read its definition and its page, and check
// a privilege and the right to write. The results last for the statement. They serve later ones too
// while the caller, the catalogs and the page stay the same, and those need only take the lock.
class SequenceCheck
{
public:
    enum Caller { same_caller, any_caller }; // the second if no privilege is involved
    enum Result { unchanged, page_changed, unknown };

    // Whether the check has passed in the site's statement.
    bool holds(const CallSite &site) const { return site.trusts(passed_); }
    const Stamp &stamp() const { return passed_; }

    // Says how much of the last check is still true. Unless that is unknown, the sequence is now
    // locked. The caller looks at the rest and calls pass(). If it raises an error instead, the
    // next check knows nothing.
    Result begin(CallSite &site, SequenceLock &lock, Caller caller = same_caller)
    {
        const Stamp last = passed_;
        reset();
        begun_ = site.stamp_checks();
        const bool may_be_valid = last.serial != 0 && version_ == catalog_version &&
                                  !XactReadOnly &&
                                  (caller == any_caller || last.caller == begun_.caller);
        if (likely(may_be_valid))
            lock.acquire();
        if (unlikely(std::exchange(version_, catalog_version) != catalog_version || !may_be_valid))
            return unknown;
        return page_.is_unchanged() ? unchanged : page_changed;
    }

    void pass() { passed_ = begun_; }
    void watch(const PageWatch &page) { page_ = page; }

    // Makes the next draw look at the sequence again, even within the same statement.
    void reset() { distrust(passed_); }

private:
    Stamp passed_{};
    Stamp begun_{};
    uint64 version_ = 0; // of the catalogs at begin(), so that a change during the check voids it
    PageWatch page_;
};

// A backend's place in the shared cache of a segment sequence. See segment/generator.cpp.
struct SegmentCursor {
    Chunk chunk;
    Slice slice;
    uint64 position; // where the slice's cursor is expected, while there is no contention
    int64 contended; // values taken since this statement first met another's claim
    int64 last_value;
    LocalTransactionId transaction; // that last_value belongs to

    // What lets a later statement go on with the slice.
    SequenceCheck check;
    std::pair<int64, int64> dating; // for dated serials: the period's first number, and the mark
    XLogRecPtr lsn;
    bool is_local;
    int slot_index;
    SlotHeader *slot;

    // See segment/margin.cpp.
    bool has_skipped;                      // for the last takeover, or need not
    Oid skipped_in_file;                   // which a rollback would discard
    Cached<std::pair<int64, int64>> limit; // a value, and the nearest limit from there
};

// What the replacements of nextval() and currval() keep. See bind/calls.cpp.
struct ServedState {
    int64 value;
    uint64 value_at; // the count of unserved calls when it was set
    bool has_value;  // otherwise PostgreSQL has currval()

    // PostgreSQL's own currval(), as a served call has last left it.
    std::optional<int64> native_value;

    // What the last setval() left, which holds until the next draw. See bind/setval.cpp.
    std::optional<int64> value_after_setval;
    std::optional<int64> own_after_setval;

    // For a native sequence.
    Stamp permitted;
    Cached<bool> is_parked;

    // For a Snowflake sequence.
    SequenceCheck check;
    int64 increment;
};

struct SessionSequence {
    // The result lasts until discard_served(). For an OID that is no sequence's it lasts only
    // until the next call, and the caller's attempt to draw raises the error.
    static SessionSequence &of(Oid relid)
    {
        return likely(last_used != nullptr && last_used->relid() == relid) ? *last_used
                                                                           : add(relid);
    }
    static SessionSequence *find(Oid relid);
    static void discard_served();

    Oid relid() const { return lock.relid; }

    // Takes the sequence's lock, under which no other transaction can change the binding.
    const Binding &binding()
    {
        lock.acquire();
        return cached_binding.get(catalog_version, [this] { return binding_of(relid()); });
    }

    SequenceLock lock; // first, since it begins with the key of the hash table
    Cached<Binding> cached_binding{};
    SegmentCursor segment{};
    ServedState served{};

private:
    static SessionSequence &add(Oid relid);

    static inline SessionSequence *last_used;
};

} // namespace snowflake
