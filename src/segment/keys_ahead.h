// A local sequence that has been left behind by the keys of its tables, as after a cut-over by
// logical replication. README.md has the rules.
#pragma once

#include "segment/cache.h"

namespace snowflake
{

// Moves the sequence above such keys, or raises an error if their server may still be drawing. Call
// it before a claim, and before anything else writes the page. The caller holds no lightweight
// lock.
void catch_up_with_keys(const CacheRequest &request);

} // namespace snowflake
