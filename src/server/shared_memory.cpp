#include "server/shared_memory.h"

extern "C" {
#include "storage/dsm.h"
#include "storage/shmem.h"
}

namespace snowflake
{

Shared<int> lock_tranche;

namespace
{

SharedPart *const *all_parts;
size_t part_count;

// Calls visit(part, offset) for each part, and returns the size of them all.
template <typename Visit>
size_t lay_out(Visit visit)
{
    size_t offset = 0;
    std::for_each(all_parts, all_parts + part_count, [&](SharedPart *part) {
        offset = TYPEALIGN(part->alignment, offset);
        visit(*part, offset);
        offset += part->size();
    });
    return offset;
}

} // namespace

void declare_shared_memory(SharedPart *const *parts, size_t count)
{
    all_parts = parts;
    part_count = count;
}

void attach_shared_memory()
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
        segment = dsm_create(lay_out([](SharedPart &, size_t) {}), 0);
        char *base = static_cast<char *>(dsm_segment_address(segment));
        const int tranche = LWLockNewTrancheId();
        lay_out([&](SharedPart &part, size_t offset) { part.create(base + offset, tranche); });
        dsm_pin_segment(segment);
        *handle = dsm_segment_handle(segment);
    } else {
        segment = dsm_attach(*handle);
        if (segment == nullptr)
            elog(ERROR, "could not attach to the shared memory of pg_snowflake");
    }
    LWLockRelease(AddinShmemInitLock);

    dsm_pin_mapping(segment);
    char *base = static_cast<char *>(dsm_segment_address(segment));
    lay_out([&](SharedPart &part, size_t offset) { part.address = base + offset; });
    LWLockRegisterTranche(*static_cast<int *>(lock_tranche.address), "pg_snowflake");
}

} // namespace snowflake
