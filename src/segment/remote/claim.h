// Taking values of an attached sequence, whose ranges come from remote stores.
//
// The stores' records are what keeps values unique. Even so, the sequence's own page is raised
// above every range before the range is used. That lets a detached or restored sequence go on above
// its values, and shows after a restart whether a store has gone back.
#pragma once

#include "segment/cache.h"

namespace snowflake
{

// For remote_claim_hook.
CacheClaim claim_remote(const CacheRequest &request);

} // namespace snowflake
