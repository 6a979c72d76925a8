// What all processes of a server share. It is made on first use, so the library needs no
// preloading, and a crash or a restart empties it.
//
// Each capability defines its own parts as Shared<T>, and extension/module.cpp lists them. They lie
// in one DSM segment, which belongs to one release: see src/extension/README.md.
#pragma once

#include "pg/compat.h"

extern "C" {
#include "storage/dsm.h"
}

namespace snowflake
{

struct SharedPart {
    size_t alignment;
    size_t (*size)();
    void (*create)(void *address, int tranche);
    void *address; // null until this process has attached
};

// Call it while the library loads. The list ends with null, and lasts as long as the process.
void declare_shared_memory(SharedPart *const *parts);

// Reserves the server for this library's release, or raises an error if another release has it.
void claim_shared_memory();

// The same, and gives every part its address. The caller holds no lightweight lock.
void attach_shared_memory();

// Whether a process of this release has attached since the server started.
bool has_shared_memory();

// As dsm_attach(), but for the life of the process, and with an error if the DSM segment is gone.
char *attach_dsm(dsm_handle handle);

// A T in shared memory. Its constructor is passed the tranche for its lightweight locks.
template <typename T>
struct Shared : SharedPart {
    // `size` is for a T that is followed by an array.
    constexpr explicit Shared(size_t (*size)() = [] { return sizeof(T); })
        : SharedPart{alignof(T), size, [](void *at, int tranche) { new (at) T(tranche); }, nullptr}
    {
    }

    T *operator->()
    {
        if (unlikely(address == nullptr))
            attach_shared_memory();
        return static_cast<T *>(address);
    }
};

} // namespace snowflake
