// What all processes of a server share. It lives in one pinned dynamic segment, made on first
// use, so the library needs no preloading. A crash or a restart empties it.
#pragma once

#include "pg/ceiling.h"
#include "pg/counter_table.h"
#include "pg/lease_state.h"
#include "pg/prefetch.h"
#include "pg/segment_slot.h"

namespace snowflake
{

struct SharedState {
    explicit SharedState(int lock_tranche)
        : segments(lock_tranche), ceilings(lock_tranche), prefetch(lock_tranche),
          lease(lock_tranche), tranche(lock_tranche), counters(lock_tranche)
    {
    }

    SegmentTable segments;
    Ceilings ceilings;
    PrefetchQueue prefetch;
    LeaseState lease;
    int tranche;
    CounterTable counters; // last, because its slots follow it
};

SharedState &shared_state();

} // namespace snowflake
