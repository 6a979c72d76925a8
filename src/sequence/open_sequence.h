// An open sequence with its definition, and the two ways of making native nextval() fail on one
// whose values come from elsewhere.
#pragma once

#include "core/range.h"
#include "sequence/page.h"

namespace snowflake
{

// An attached sequence is "parked": it has this increment, with which native nextval() fails.
constexpr int64 parked_increment = INT64_MAX;

// nextval() fails on a parked sequence and never uses its log count. So the log count is free to
// say what the sequence's last_value means.
enum ParkedValue : int64 {
    set_by_user = 0,   // as setval() and ALTER SEQUENCE leave it
    last_received = 1, // the highest value that a store has given this server
    first_unused = 2,  // nothing has been received since a restart or a setval()

    last_received_after_gap = 3, // as last_received, but some lower values have gone to others
    first_of_attachment = 4,     // as first_unused, but since the attach
};

struct OpenSequence {
    Relation relation;
    SequenceRules rules;
    int64 start;
    bool cycles;

    // Locks and opens the sequence with lock_sequence().
    static OpenSequence open(Oid relid);

    // The same, with the lock of ALTER SEQUENCE, which waits for every transaction that has drawn a
    // value.
    static OpenSequence open_to_alter(Oid relid);

    // For a caller that holds some lock on the sequence, and will not write its page.
    static OpenSequence open_to_read(Oid relid);

    void close() const;

    // For a caller of open() that has only looked, and may look at more sequences than the lock
    // table has room for.
    void close_and_unlock() const;

    Oid relid() const { return RelationGetRelid(relation); }
    const char *name() const { return RelationGetRelationName(relation); }
    bool is_parked() const { return rules.increment == parked_increment && !cycles && is_logged(); }
    bool is_logged() const { return relation->rd_rel->relpersistence == RELPERSISTENCE_PERMANENT; }

    // Whether a rollback of this transaction would throw the sequence's file away.
    bool has_new_file() const
    {
        return relation->rd_createSubid != InvalidSubTransactionId ||
               relation->rd_firstRelfilelocatorSubid != InvalidSubTransactionId;
    }

    // A sequence is not cached if it cycles or is not logged, since its values can come again
    // anyway, or if a rollback could discard its file. Such a sequence keeps its native behaviour.
    bool is_cacheable() const { return is_parked() || (is_logged() && !cycles && !has_new_file()); }

    void require_privilege(AclMode any_of) const;

    // Raises the error for a sequence that has run out. This reads the catalogs, so the caller must
    // hold no lightweight lock.
    [[noreturn]] void report_too_few(int64 wanted, int64 left) const;
};

// What the page of a sequence holds, which this locks as a draw would.
std::pair<SequenceState, std::optional<Bookmark>> page_of(Oid relid);

// The highest positive value that the page counts as used, or 0.
int64 highest_used(const OpenSequence &sequence, const SequenceState &state);

// Both run ALTER SEQUENCE with the caller's rights. That gives the sequence a new file even if it
// is parked already, so a rollback also drops the ranges that were cached since.
void park(Oid relid);
void unpark(Oid relid);

// The parked increment does not stop nextval() if the page's value has yet to be given out, or is
// below 1. repark() rewrites such a page, and returns the page's state. The caller has locked the
// page for writing.
SequenceState repark(const OpenSequence &sequence, SequencePage &page, const SequenceState &state);

// The same after a setval() or a restart. It does nothing unless the sequence is parked.
void repark(Oid relid);

// The page of a sequence that gives Snowflake IDs is "sealed", which means set to its MAXVALUE.
inline bool is_sealed(const OpenSequence &sequence, const SequenceState &state)
{
    return state.is_called && state.last_value == sequence.rules.max;
}

} // namespace snowflake
