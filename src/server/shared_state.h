// What all processes of a server share. It lives in one pinned dynamic segment, made on first
// use, so the library needs no preloading. A crash or a restart empties it.
#pragma once

#include "leases/lease_state.h"
#include "remote/prefetch.h"
#include "segments/segment_slot.h"
#include "snowflake/ceiling.h"
#include "snowflake/counter_table.h"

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
