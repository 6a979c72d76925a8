// Issuing Snowflake IDs in one backend.
#pragma once

#include "snowflake/counters.h"

namespace snowflake
{

// The last ID that this backend has taken.
extern int64 last_snowflake_id;

// The fast path, for a site that has one and whose layout is the same as in its last call. It sets
// last_snowflake_id if it returns true.
inline bool take_ready_id(const CallSite &site)
{
    LocalCounter &counter = *site.counter;
    if (unlikely(!counter.has_ready_id()))
        return false;
    last_snowflake_id = counter.chunk.pop();
    return true;
}

// An increment n > 1 is for a sequence whose clients use the numbers around each value as keys too.
// No other draw gets the n numbers below the ID or the n - 1 above it.
int64 next_id(CallSite &site, const Layout &layout, int64 increment = 1);
bool allows_increment(const Layout &layout, int64 increment);

// Takes every ID after `own`, which this backend has taken, up to `last`. Returns false if another
// draw, on any server, could have got one of them.
bool take_id_block(const Layout &layout, int64 own, int64 last);

// Raises the error that a draw would, if this server has no worker id that fits the layout or the
// time lies outside it.
void require_usable_layout(const Layout &layout);

// What to do about a clock regression. `raised_in` is the database whose ceiling is to blame, if
// any.
const char *regression_remedy(Oid raised_in);

// Makes the next draw repeat its checks and drop its chunk, even within the same statement.
void distrust_snowflake_checks();

} // namespace snowflake
