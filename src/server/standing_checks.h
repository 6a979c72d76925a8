// Letting the checks of one statement stand for the next.
//
// Before it draws, a statement needs a sequence's lock, its definition, a privilege and the right
// to write. Once all that has been checked, it holds until the caller or the catalogs change.
#pragma once

#include "server/sequence_page.h"

namespace snowflake
{

class StandingChecks
{
public:
    static constexpr uint64 any_caller = 0;

    // Checks that never hold.
    StandingChecks() = default;

    // Make it before the checks, so that a change during them counts, and keep it if they pass.
    // `caller` is a Stamp's, or any_caller if they need no privilege.
    explicit StandingChecks(uint64 caller);

    // If they hold, the sequence is locked as by lock_as_nextval().
    bool hold(Oid relid, uint64 caller)
    {
        if (made_at_ != catalog_changes_ || caller_ != caller || XactReadOnly)
            return false;
        if (locked_in_ != local_transaction_id()) {
            // Getting the lock takes in the invalidations of whoever changed the sequence.
            lock_as_nextval(relid);
            locked_in_ = local_transaction_id();
        }
        return made_at_ == catalog_changes_;
    }

private:
    // Counts every change to a relation or a role, since making the checks again is cheap enough.
    static inline uint64 catalog_changes_ = 1;

    uint64 made_at_ = 0;
    uint64 caller_ = 0;
    LocalTransactionId locked_in_ = InvalidLocalTransactionId;
};

} // namespace snowflake
