#include "pg/shared_memory.h"

extern "C" {
#include "storage/shmem.h"
}

namespace snowflake
{
namespace
{

// Our entry in PostgreSQL's main shared memory, which without preloading has little room to spare.
//
// Its name must never change: a backend of another release would not find the entry, would make
// counters of its own, and would repeat IDs. Nor may its size ever be 4 bytes, which is what 1.0
// and 1.1 ask for. They check nothing, so we rely on ShmemInitStruct() to refuse the other size.
struct Entry {
    char release[16];
    size_t size;
    dsm_handle handle;
    int tranche;
};

constexpr const char *entry_name = "pg_snowflake";

SharedPart *const *parts;

// Calls visit(part, offset) for each part, and returns the size of all.
template <typename Visit>
size_t lay_out(Visit visit)
{
    size_t offset = 0;
    for (SharedPart *const *part = parts; *part != nullptr; ++part) {
        offset = TYPEALIGN((*part)->alignment, offset);
        visit(**part, offset);
        offset += (*part)->size();
    }
    return offset;
}

// Finds or makes the entry, and holds AddinShmemInitLock. Returns null, with no lock held, if the
// entry is that of another release, or of a build whose parts have another size.
Entry *try_lock_entry()
{
    Assert(holds_no_lightweight_lock());
    const Entry ours{RELEASE, lay_out([](SharedPart &, size_t) {}), DSM_HANDLE_INVALID, 0};
    MemoryContext context = CurrentMemoryContext;
    Entry *volatile entry = nullptr;

    LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
    PG_TRY();
    {
        bool found = false;
        entry = static_cast<Entry *>(ShmemInitStruct(entry_name, sizeof(Entry), &found));
        if (!found)
            *entry = ours;
    }
    PG_CATCH();
    {
        // The error for a wrong size has no code of its own. It leaves only our lock behind, so no
        // subtransaction is needed.
        if (geterrcode() != ERRCODE_INTERNAL_ERROR)
            PG_RE_THROW();
        MemoryContextSwitchTo(context);
        FlushErrorState();
    }
    PG_END_TRY();

    if (entry != nullptr && strcmp(entry->release, ours.release) == 0 && entry->size == ours.size)
        return entry;
    LWLockReleaseAll();
    return nullptr;
}

Entry &lock_entry()
{
    Entry *entry = try_lock_entry();
    if (entry == nullptr)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("another release of pg_snowflake is running in this server"),
                errdetail("This connection has loaded release %s, which does not match the "
                          "server's shared memory.",
                          RELEASE),
                errhint("Restart the server."));
    return *entry;
}

char *create_dsm(Entry &entry)
{
    dsm_segment *dsm = dsm_create(entry.size, 0);
    char *base = static_cast<char *>(dsm_segment_address(dsm));
    entry.tranche = LWLockNewTrancheId();
    lay_out([&](SharedPart &part, size_t at) { part.create(base + at, entry.tranche); });
    dsm_pin_segment(dsm);
    dsm_pin_mapping(dsm);
    entry.handle = dsm_segment_handle(dsm);
    return base;
}

} // namespace

void declare_shared_memory(SharedPart *const *declared)
{
    parts = declared;
}

void claim_shared_memory()
{
    lock_entry();
    LWLockRelease(AddinShmemInitLock);
}

void attach_shared_memory()
{
    Entry &entry = lock_entry();
    char *base = entry.handle == DSM_HANDLE_INVALID ? create_dsm(entry) : attach_dsm(entry.handle);
    LWLockRelease(AddinShmemInitLock);

    lay_out([&](SharedPart &part, size_t at) { part.address = base + at; });
    LWLockRegisterTranche(entry.tranche, "pg_snowflake");
}

bool has_shared_memory()
{
    if (parts[0]->address != nullptr)
        return true;
    const Entry *entry = try_lock_entry();
    if (entry == nullptr)
        return false;
    const bool exists = entry->handle != DSM_HANDLE_INVALID;
    LWLockRelease(AddinShmemInitLock);
    return exists;
}

char *attach_dsm(dsm_handle handle)
{
    dsm_segment *dsm = dsm_attach(handle);
    if (dsm == nullptr)
        elog(ERROR, "could not attach to the shared memory of pg_snowflake");
    dsm_pin_mapping(dsm);
    return static_cast<char *>(dsm_segment_address(dsm));
}

} // namespace snowflake
