// An open sequence, with its definition.
#pragma once

#include "core/range_policy.h"
#include "sequence/sequence_page.h"

namespace snowflake
{

// An attached sequence is "parked": it has this increment, with which native nextval() fails.
constexpr int64 parked_increment = INT64_MAX;

// nextval() fails on a parked sequence and never uses its log count. So the log count is free to
// say what the sequence's last_value means.
enum ParkedValue : int64 {
    set_by_user = 0,   // as setval() and ALTER SEQUENCE leave it
    last_received = 1, // the highest value that a store has given this server
    first_unused = 2,  // nothing has been received since the attach
};

class Periods;

struct OpenSequence {
    Relation relation;
    SequenceRules rules;
    int64 start;
    bool cycles;
    const Periods *periods = nullptr; // while a dated serial is drawn

    // Locks and opens the sequence with lock_sequence().
    static OpenSequence open(Oid relid);

    // The same, with the lock of ALTER SEQUENCE, which waits for every transaction that has drawn a
    // value.
    static OpenSequence open_to_alter(Oid relid);

    void close() const;

    Oid relid() const { return RelationGetRelid(relation); }
    const char *name() const { return RelationGetRelationName(relation); }
    bool is_parked() const { return rules.increment == parked_increment && !cycles && is_logged(); }
    bool is_logged() const { return relation->rd_rel->relpersistence == RELPERSISTENCE_PERMANENT; }

    // A sequence is not cached if it cycles or is not logged, since its values can come again
    // anyway, or if a rollback could discard its file. Such a sequence keeps its native behaviour.
    bool is_cacheable() const
    {
        return is_parked() || (is_logged() && !cycles && !has_new_file(relation));
    }

    void require_privilege(AclMode any_of) const;

    // Raises the error for a sequence that has run out. This reads the catalogs, so the caller must
    // hold no lightweight lock.
    [[noreturn]] void report_too_few(int64 wanted, int64 left) const;
};

// The highest positive value that the page counts as used, or 0.
int64 highest_used(const OpenSequence &sequence, const SequenceState &state);

} // namespace snowflake
