// What all processes of a server share. It is made on first use, so the library needs no
// preloading, and a crash or a restart empties it.
//
// Each capability defines its own parts as Shared<T>. extension/shared_layout.cpp lists them all.
#pragma once

#include "server/compat.h"

namespace snowflake
{

struct SharedPart {
    size_t alignment;
    size_t (*size)();
    void (*create)(void *address, int tranche);
    void *address; // null until this process has attached
};

// Call it while the library loads. The parts must outlast the process.
void declare_shared_memory(SharedPart *const *parts, size_t count);

// Gives every part its address.
void attach_shared_memory();

// A T in shared memory, which is constructed from the tranche for its locks.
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

// The tranche of all the extension's lightweight locks.
extern Shared<int> lock_tranche;

} // namespace snowflake
