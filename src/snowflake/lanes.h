// A "lane" is what one backend keeps for each counter that it draws from, so that a statement can
// alternate between counters at no cost.
//
// Layouts that share a counter share a lane too, because with separate chunks their IDs would come
// out of order. A switch between such layouts drops the chunk.
#pragma once

#include "core/chunk.h"
#include "sequence/call_site.h"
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

// The lane of the layout's counter. Lane::layout may be another layout that shares the counter. Any
// later call can give the lane to another counter, and then clears its stamp.
Lane &lane_of(const Layout &layout);

void distrust_lanes();

} // namespace snowflake
