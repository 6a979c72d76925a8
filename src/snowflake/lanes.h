// What one backend keeps for each counter that it draws from, so that a statement can alternate
// between counters at no cost.
//
// Layouts that share a counter share a lane too, or their chunks would break each other's order. A
// switch between them drops the chunk.
#pragma once

#include "core/chunk.h"
#include "server/call_site.h"
#include "snowflake/counter_table.h"
#include "snowflake/worker_id.h"

namespace snowflake
{

struct Lane {
    Stamp checked; // the chunk and the grant are for a statement that trusts this
    Layout layout;
    Chunk chunk;
    int64 taken_at;    // by the coarse clock
    int64 streak;      // IDs taken since the coarse clock moved
    CounterSlot *slot; // pinned; null in an unused lane
    WorkerGrant grant;
};

// The lane of the layout's counter. Its own layout may be another one that shares the counter.
// Any later call can give a lane to another counter, and then clears its stamp.
Lane &lane_of(const Layout &layout);

void distrust_lanes();

} // namespace snowflake
