#include "pg/shared_memory.h"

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

SharedPart *parts;

// Calls visit(part, offset) for each part, and returns the size of all.
template <typename Visit>
size_t lay_out(Visit visit)
{
    size_t offset = 0;
    for (SharedPart *part = parts; part != nullptr; part = part->next) {
        visit(*part, offset);
        offset += CACHELINEALIGN(part->size());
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
        LWLockReleaseAll();
        MemoryContextSwitchTo(context);
        FlushErrorState();
    }
    PG_END_TRY();

    if (entry == nullptr || (strcmp(entry->release, ours.release) == 0 && entry->size == ours.size))
        return entry;
    LWLockRelease(AddinShmemInitLock);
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

dsm_segment *create_lasting_dsm(size_t size)
{
    dsm_segment *dsm = dsm_create(size, 0);
    dsm_pin_segment(dsm);
    dsm_pin_mapping(dsm);
    return dsm;
}

char *create_parts(Entry &entry)
{
    entry.tranche = new_tranche(entry_name);
    dsm_segment *dsm = create_lasting_dsm(entry.size);
    char *base = static_cast<char *>(dsm_segment_address(dsm));
    lay_out([&](SharedPart &part, size_t at) { part.create(base + at, entry.tranche); });
    entry.handle = dsm_segment_handle(dsm);
    return base;
}

} // namespace

SharedPart::SharedPart(const char *name, size_t (*size)(), Create create)
    : name(name), size(size), create(create)
{
    SharedPart **place = &parts;
    while (*place != nullptr && strcmp((*place)->name, name) < 0)
        place = &(*place)->next;
    next = std::exchange(*place, this);
}

void claim_shared_memory()
{
    lock_entry();
    LWLockRelease(AddinShmemInitLock);
}

void attach_shared_memory()
{
    Entry &entry = lock_entry();
    char *base =
        entry.handle == DSM_HANDLE_INVALID ? create_parts(entry) : attach_dsm(entry.handle);
    LWLockRelease(AddinShmemInitLock);

    lay_out([&](SharedPart &part, size_t at) { part.address = base + at; });
    name_tranche(entry.tranche, entry_name);
}

bool has_shared_memory()
{
    if (parts->address != nullptr)
        return true;
    const Entry *entry = try_lock_entry();
    if (entry == nullptr)
        return false;
    const bool exists = entry->handle != DSM_HANDLE_INVALID;
    LWLockRelease(AddinShmemInitLock);
    return exists;
}

bool may_attach_shared_memory()
{
    if (parts->address != nullptr)
        return true;
    if (try_lock_entry() == nullptr)
        return false;
    LWLockRelease(AddinShmemInitLock);
    return true;
}

char *attach_dsm(dsm_handle handle)
{
    dsm_segment *dsm = dsm_attach(handle);
    if (dsm == nullptr)
        elog(ERROR, "could not attach to the shared memory of pg_snowflake");
    dsm_pin_mapping(dsm);
    return static_cast<char *>(dsm_segment_address(dsm));
}

// This catches the error without a subtransaction, which could not begin in a parallel query. That
// is safe because a failed dsm_create() leaves only lightweight locks and its descriptor behind.
// The descriptor is released by a resource owner that is made for the purpose.
dsm_segment *try_create_dsm(size_t size, ErrorData **error)
{
    MemoryContext context = CurrentMemoryContext;
    ResourceOwner caller = CurrentResourceOwner;
    ResourceOwner owner = ResourceOwnerCreate(caller, "pg_snowflake");
    dsm_segment *volatile dsm = nullptr;

    CurrentResourceOwner = owner;
    PG_TRY();
    {
        dsm = create_lasting_dsm(size);
    }
    PG_CATCH();
    {
        LWLockReleaseAll();
        MemoryContextSwitchTo(context);
        *error = CopyErrorData();
        FlushErrorState();
    }
    PG_END_TRY();
    for (const auto phase :
         {RESOURCE_RELEASE_BEFORE_LOCKS, RESOURCE_RELEASE_LOCKS, RESOURCE_RELEASE_AFTER_LOCKS})
        ResourceOwnerRelease(owner, phase, false, false);
    CurrentResourceOwner = caller;
    ResourceOwnerDelete(owner);
    return dsm;
}

} // namespace snowflake
