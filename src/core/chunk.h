// IDs that one backend has taken from shared memory and has not yet returned to its statement.
#pragma once

#include <algorithm>
#include <cstdint>

namespace snowflake
{

struct Chunk {
    int64_t next;
    int64_t step;
    int64_t count;

    // Removes the first `taken` IDs, and returns them.
    Chunk split_off(int64_t taken)
    {
        const Chunk first{next, step, taken};
        // Unsigned, because the step past the last ID may overflow.
        next = static_cast<int64_t>(static_cast<uint64_t>(next) +
                                    static_cast<uint64_t>(step) * static_cast<uint64_t>(taken));
        count -= taken;
        return first;
    }

    int64_t pop() { return split_off(1).next; }
};

// How many IDs to take at once after `streak` have been used in a row. What a statement leaves
// of its last chunk is lost, so that is kept to an eighth of what it used.
constexpr int64_t chunk_size(int64_t streak)
{
    return std::min<int64_t>(1 + streak / 8, 512);
}

} // namespace snowflake
