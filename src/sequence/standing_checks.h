// Letting the checks of one statement stand for the next.
//
// Before it draws, a statement must lock the sequence, read its definition, and check a privilege
// and the right to write. The results stay valid until the caller or the catalogs change, so later
// statements need only take the lock.
#pragma once

#include "sequence/sequence_page.h"

namespace snowflake
{

class StandingChecks
{
public:
    static constexpr uint64 any_caller = 0;

    // Checks that never hold.
    StandingChecks() = default;

    // Construct the object before making the checks, so that a catalog change during them voids it,
    // and keep it only if they pass. `caller` comes from a Stamp, or is any_caller if the checks
    // involve no privilege.
    explicit StandingChecks(uint64 caller);

    // Whether the checks are still valid. If so, this has also locked the sequence with
    // lock_as_nextval().
    bool hold(Oid relid, uint64 caller)
    {
        if (made_at_ != catalog_changes_ || caller_ != caller || XactReadOnly)
            return false;
        if (locked_in_ != local_transaction_id()) {
            // Acquiring the lock processes the invalidations from any change to the sequence.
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
