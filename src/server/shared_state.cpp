#include "server/shared_state.h"

extern "C" {
#include "storage/dsm.h"
#include "storage/shmem.h"
}

namespace snowflake
{
namespace
{

SharedState *attach()
{
    // Without preloading, main shared memory has room to spare for a handle and little more.
    LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
    bool found = false;
    auto *handle =
        static_cast<dsm_handle *>(ShmemInitStruct("pg_snowflake", sizeof(dsm_handle), &found));
    if (!found)
        *handle = DSM_HANDLE_INVALID;

    dsm_segment *segment = nullptr;
    if (*handle == DSM_HANDLE_INVALID) {
        segment = dsm_create(sizeof(SharedState) + CounterTable::size_of_slots(), 0);
        new (dsm_segment_address(segment)) SharedState(LWLockNewTrancheId());
        dsm_pin_segment(segment);
        *handle = dsm_segment_handle(segment);
    } else {
        segment = dsm_attach(*handle);
        if (segment == nullptr)
            elog(ERROR, "could not attach to the shared memory of pg_snowflake");
    }
    LWLockRelease(AddinShmemInitLock);

    auto *state = static_cast<SharedState *>(dsm_segment_address(segment));
    LWLockRegisterTranche(state->tranche, "pg_snowflake");
    dsm_pin_mapping(segment);
    return state;
}

} // namespace

SharedState &shared_state()
{
    static SharedState *state;
    if (unlikely(state == nullptr))
        state = attach();
    return *state;
}

} // namespace snowflake
