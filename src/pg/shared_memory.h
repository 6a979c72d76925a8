// What all processes of a server share. It is made on first use, so the library needs no
// preloading, and a crash or a restart empties it.
//
// Each capability defines its own parts as Shared<T>, and extension/shared_layout.cpp places them
// in two DSM segments. The first has the layout of release 1.0, whose backends can run beside ours
// and do not check that layout. The second begins with a header that holds the version and the
// sizes of both.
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

struct SharedLayout {
    uint32 version;
    SharedPart *const *first; // each list ends with null
    SharedPart *const *second;
};

// Call it while the library loads. The lists must last as long as the process.
void declare_shared_memory(const SharedLayout &layout);

// Gives every part its address. Raises an error if the server's memory has another layout.
void attach_shared_memory();

// As dsm_attach(), but raises an error if the DSM segment is gone.
dsm_segment *attach_dsm_segment(dsm_handle handle);

// False if no process has used the shared memory since the server started.
bool has_shared_memory();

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

// The tranche of all the extension's lightweight locks. It lies in the first segment.
extern Shared<int> lock_tranche;

} // namespace snowflake
