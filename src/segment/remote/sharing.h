// Telling whether a sequence is the only one that draws under its key.
//
// A range record does not say who has drawn from it. So each store has a second record for the key,
// which names its "user", the sequence that attached when the key was new, until another attaches.
// A restored copy, a subscriber and a server of release 1.1 draw without writing there. They give
// themselves away by the values that they take, which this sequence then misses.
#pragma once

#include "core/range_protocol.h"
#include "segment/remote/attachment.h"
#include "sequence/open_sequence.h"

namespace snowflake
{

// A number for a sequence of this database. A copy of the server has another, if its data directory
// does.
uint64 user_id(Oid relid);

// Notes in the store that `user` is attaching. Call it before the range record is created, and
// within without_postgres().
RangeReply enrol_user(Store &store, const std::string &key, uint64 user, Deadline &deadline);

// Returns null if the stores show that no other sequence draws under the key. Otherwise it returns
// a sentence that says why one may. The caller has opened the sequence to alter it.
const char *sign_of_other_users(const OpenSequence &sequence, const Attachment &attachment,
                                const ServerProblems &problems);

} // namespace snowflake
