#include "pg/shared_memory.h"

extern "C" {
#include "storage/shmem.h"
}

namespace snowflake
{

Shared<int> lock_tranche;

namespace
{

// The start of the second DSM segment. Every release reads it, so its form must never change.
struct Header {
    uint64 version;
    uint64 first_size;
    uint64 second_size;

    bool operator==(const Header &other) const
    {
        return version == other.version && first_size == other.first_size &&
               second_size == other.second_size;
    }
};

constexpr const char *first_name = "pg_snowflake";
constexpr const char *second_name = "pg_snowflake 2";

SharedLayout layout;

// Calls visit(part, offset) for each part, and returns the offset of the end.
template <typename Visit>
size_t lay_out(SharedPart *const *parts, size_t offset, Visit visit)
{
    for (; *parts != nullptr; ++parts) {
        offset = TYPEALIGN((*parts)->alignment, offset);
        visit(**parts, offset);
        offset += (*parts)->size();
    }
    return offset;
}

size_t end_of(SharedPart *const *parts, size_t offset)
{
    return lay_out(parts, offset, [](SharedPart &, size_t) {});
}

void create_parts(SharedPart *const *parts, char *base, size_t offset, int tranche)
{
    lay_out(parts, offset, [&](SharedPart &part, size_t at) { part.create(base + at, tranche); });
}

int tranche_in(dsm_segment *first)
{
    const char *base = static_cast<char *>(dsm_segment_address(first));
    int tranche = 0;
    lay_out(layout.first, 0, [&](SharedPart &part, size_t at) {
        if (&part == &lock_tranche)
            memcpy(&tranche, base + at, sizeof tranche);
    });
    Assert(tranche >= LWTRANCHE_FIRST_USER_DEFINED);
    return tranche;
}

void map_parts(SharedPart *const *parts, dsm_segment *segment, size_t offset)
{
    dsm_pin_mapping(segment);
    char *base = static_cast<char *>(dsm_segment_address(segment));
    lay_out(parts, offset, [&](SharedPart &part, size_t at) { part.address = base + at; });
}

// Where the named DSM segment's handle is kept. Without preloading, main shared memory has room to
// spare for a handle and little more.
dsm_handle *handle_of(const char *name)
{
    Assert(LWLockHeldByMeInMode(AddinShmemInitLock, LW_EXCLUSIVE));
    bool found = false;
    auto *handle = static_cast<dsm_handle *>(ShmemInitStruct(name, sizeof(dsm_handle), &found));
    if (!found)
        *handle = DSM_HANDLE_INVALID;
    return handle;
}

// Attaches the named segment, or makes it and calls create(base). The mapping is not pinned yet,
// so an error undoes it.
template <typename Create>
dsm_segment *attach_or_create(const char *name, size_t size, Create create)
{
    dsm_handle *handle = handle_of(name);
    if (*handle != DSM_HANDLE_INVALID)
        return attach_dsm_segment(*handle);
    dsm_segment *segment = dsm_create(size, 0);
    create(static_cast<char *>(dsm_segment_address(segment)));
    dsm_pin_segment(segment);
    *handle = dsm_segment_handle(segment);
    return segment;
}

const char *describe(const Header &header)
{
    return psprintf("version " UINT64_FORMAT " with " UINT64_FORMAT " bytes", header.version,
                    header.first_size + header.second_size);
}

[[noreturn]] void report_mismatch(const char *found, const Header &wanted)
{
    ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("the pg_snowflake library does not match the server's shared memory"),
            errdetail("The server has %s, and the installed library needs %s.", found,
                      describe(wanted)),
            errhint("Restart the server."));
}

} // namespace

void declare_shared_memory(const SharedLayout &declared)
{
    layout = declared;
}

dsm_segment *attach_dsm_segment(dsm_handle handle)
{
    dsm_segment *segment = dsm_attach(handle);
    if (segment == nullptr)
        elog(ERROR, "could not attach to the shared memory of pg_snowflake");
    return segment;
}

bool has_shared_memory()
{
    if (lock_tranche.address != nullptr)
        return true;
    LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
    const bool exists = *handle_of(first_name) != DSM_HANDLE_INVALID;
    LWLockRelease(AddinShmemInitLock);
    return exists;
}

void attach_shared_memory()
{
    const Header wanted{layout.version, end_of(layout.first, 0),
                        end_of(layout.second, sizeof(Header))};

    LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
    dsm_segment *first = attach_or_create(first_name, wanted.first_size, [](char *base) {
        create_parts(layout.first, base, 0, LWLockNewTrancheId());
    });

    // Release 1.0 wrote no header, so only the first segment's length can be checked. Check it
    // before the second segment is created, because a library that does not fit must not leave its
    // own header behind.
    if (const size_t length = dsm_segment_map_length(first); length < wanted.first_size)
        report_mismatch(psprintf("%zu bytes", length), wanted);

    dsm_segment *second = attach_or_create(second_name, wanted.second_size, [&](char *base) {
        new (base) Header(wanted);
        create_parts(layout.second, base, sizeof(Header), tranche_in(first));
    });
    if (const Header &found = *static_cast<Header *>(dsm_segment_address(second));
        !(found == wanted))
        report_mismatch(describe(found), wanted);
    LWLockRelease(AddinShmemInitLock);

    map_parts(layout.first, first, 0);
    map_parts(layout.second, second, sizeof(Header));
    LWLockRegisterTranche(tranche_in(first), "pg_snowflake");
}

} // namespace snowflake
