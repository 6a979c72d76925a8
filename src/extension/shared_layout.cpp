#include "extension/shared_layout.h"

#include "leases/lease_state.h"
#include "remote/prefetch_worker.h"
#include "segments/cache_slot.h"
#include "snowflake/ceiling.h"
#include "snowflake/counter_table.h"

namespace snowflake
{

void declare_shared_layout()
{
    static const std::array<SharedPart *, 6> parts{&segment_table, &ceilings,     &prefetch_queue,
                                                   &lease_state,   &lock_tranche, &counter_table};
    declare_shared_memory(parts.data(), parts.size());
}

} // namespace snowflake
