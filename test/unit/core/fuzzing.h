// What the libFuzzer targets share. Each is one file that includes this and defines check_input().
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string_view>

void check_input(std::string_view text);

// The optimizer merges the calls of abort(), so the stack alone would not show which one failed.
inline void require(bool holds, const char *file = __builtin_FILE(), int line = __builtin_LINE())
{
    if (holds)
        return;
    std::fprintf(stderr, "%s:%d: the property does not hold\n", file, line);
    std::abort();
}

// NOLINTNEXTLINE(misc-definitions-in-headers): libFuzzer needs the symbol, so it cannot be inline
extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_input({reinterpret_cast<const char *>(data), size});
    return 0;
}
