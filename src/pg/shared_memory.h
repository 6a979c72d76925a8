// What all processes of a server share. It is made on first use, so the library needs no
// preloading, and a crash or a restart empties it.
//
// Each capability defines its own parts as Shared<T>. They lie in one DSM segment, in the order of
// their names. That segment belongs to one release: see src/extension/README.md.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

struct SharedPart {
    using Create = void (*)(void *address, int tranche);

    // For objects of static storage only.
    SharedPart(const char *name, size_t (*size)(), Create create);

    const char *name;
    size_t (*size)();
    Create create;
    void *address = nullptr; // until this process has attached
    SharedPart *next = nullptr;
};

// Reserves the server for this library's release, or raises an error if another release has it.
void claim_shared_memory();

// The same, and gives every part its address. The caller holds no lightweight lock.
void attach_shared_memory();

// Whether a process of this release has attached since the server started. This too reserves the
// server, if no release has.
bool has_shared_memory();

// Whether attaching would succeed. This too reserves the server, if no release has.
bool may_attach_shared_memory();

// As dsm_attach(), but for the life of the process, and with an error if the DSM segment is gone.
char *attach_dsm(dsm_handle handle);

// Makes a DSM segment that lasts as long as the server. If the system has no memory for it, this
// sets `error`, releases every lightweight lock as an error would, and returns null.
dsm_segment *try_create_dsm(size_t size, ErrorData **error);

// A copy of a value that `lock` guards.
template <typename T>
T read_locked(LWLock &lock, const T &value)
{
    LWLockAcquire(&lock, LW_SHARED);
    const T copy = value;
    LWLockRelease(&lock);
    return copy;
}

// A T in shared memory. Its constructor is passed the tranche for its lightweight locks.
template <typename T>
struct Shared : SharedPart {
    // `size` is for a T that is followed by an array.
    explicit Shared(
        const char *name, size_t (*size)() = [] { return sizeof(T); })
        : SharedPart(name, size, [](void *at, int tranche) { new (at) T(tranche); })
    {
        static_assert(alignof(T) <= PG_CACHE_LINE_SIZE);
    }

    T *operator->()
    {
        if (unlikely(address == nullptr))
            attach_shared_memory();
        return attached();
    }

    // For a fast path, which the call above would give a stack frame.
    T *attached() const
    {
        Assert(address != nullptr);
        return static_cast<T *>(address);
    }
};

} // namespace snowflake
