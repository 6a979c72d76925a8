// How far a sequence can move before one of its values breaks a key.
#pragma once

#include "sequence/open_sequence.h"

namespace snowflake
{

// The last value, in the direction in which the sequence counts from `position`, before the first
// that the sequence or a column which it feeds would refuse or cut short. A limit that `position`
// has passed already does not count, and nor does a table whose owner may not draw from the
// sequence.
//
// This reads only catalogs, runs no user's code, and waits for no lock on a table. It works in a
// parallel query, and with the catalog of any release.
int64 nearest_limit(const OpenSequence &sequence, int64 position);

} // namespace snowflake
