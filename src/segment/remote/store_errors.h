// How to report that a store gave no range.
#pragma once

#include "segment/remote/attachment.h"
#include "segment/remote/connections.h"

namespace snowflake
{

int sqlstate_for(RangeStatus status);

// What to do about the answer of the store at `index`. With the sequence's `relid`, which only a
// process in its database can give, the hint has the commands.
const char *hint_for(const StoreAnswer &answer, const Attachment &attachment, int index, Oid relid);

} // namespace snowflake
