#include "extension/shared_layout.h"

#include "segment/remote/prefetch_worker.h"
#include "segment/slot_block.h"
#include "segment/slot_directory.h"
#include "segment/standbys.h"
#include "snowflake/ceiling.h"
#include "snowflake/counter_table.h"
#include "snowflake/lease/lease_state.h"
#include "snowflake/server_ceiling.h"
#include "snowflake/settings.h"
#include "stores/health_table.h"

namespace snowflake
{
namespace
{

// The first DSM segment is shared with backends of release 1.0. No part of it may move, or change
// its size or its meaning.
SharedPart *const first[] = {&segment_table, &ceilings,      &prefetch_queue, &lease_state,
                             &lock_tranche,  &counter_table, nullptr};

#if SIZEOF_VOID_P == 8 && !defined(LOCK_DEBUG)
static_assert(sizeof(SegmentTable) == 1605696 && sizeof(Ceilings) == 57392 &&
              sizeof(PrefetchQueue) == 153392 && sizeof(LeaseState) == 592 &&
              sizeof(CounterTable) == 64 && sizeof(CounterSlot) == 192);
#endif

// New state goes here. Raise the version when a release changes this list or what a part means.
SharedPart *const second[] = {
    &slot_blocks,  &slot_directory, &standbys, &server_ceiling, &published_snowflake_settings,
    &health_table, nullptr};
constexpr uint32 version = 1;

} // namespace

void declare_shared_layout()
{
    declare_shared_memory({version, first, second});
}

} // namespace snowflake
