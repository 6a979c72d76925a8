// What a sequence remembers of its own count while it gives Snowflake IDs, and its page is sealed.
//
// A bookmark lies after the last column of the sequence's tuple. PostgreSQL never reads those
// bytes, but copies and logs the tuple whole. So a bookmark is as durable as the sequence's value,
// and outlasts every ALTER, restart and setval(), even where the library is not loaded.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

namespace snowflake
{

// These 32 bytes are stored. The methods are for a sequence that counts up.
struct Bookmark {
    static constexpr int64_t no_id = INT64_MAX;

    // No sequence is taken to count further than this. A value that lies further on is an ID.
    static constexpr int64_t longest_count = int64_t{1} << 40;

    int64_t last_value;
    int64_t lowest_id; // about the lowest that the sequence has given, in any binding
    bool is_called;
    bool is_known; // otherwise the count may have gone further
    std::array<char, 6> unused{};
    int64_t came_back_from = -1; // the highest value that it gave before it last went back

    // For a sequence that has given IDs, and of which nothing else is known.
    static Bookmark unknown() { return {0, no_id - 1, false, false}; }

    bool has_given_ids() const { return lowest_id != no_id; }
    void note_id(int64_t id) { lowest_id = std::min({lowest_id, id, no_id - 1}); }

    int64_t horizon() const
    {
        return std::min(last_value, INT64_MAX - longest_count) + longest_count;
    }
    bool is_count(int64_t value) const { return value <= horizon() && value < lowest_id; }

    // Moves the count as setval() would, but never back.
    void count_to(int64_t value, bool called, int64_t increment)
    {
        if (__int128{value} + (called ? increment : 0) >
            __int128{last_value} + (is_called ? increment : 0)) {
            last_value = value;
            is_called = called;
        }
    }

    // Moves the count past a value up to horizon(). Whole steps keep it apart from the count of a
    // server with another offset.
    void pass(int64_t value, int64_t increment)
    {
        if (value < last_value)
            return;
        const int64_t distance = (value - last_value + increment - 1) / increment * increment;
        last_value = std::min(last_value, INT64_MAX - distance) + distance;
        is_called = true;
    }

    bool operator==(const Bookmark &other) const { return memcmp(this, &other, sizeof other) == 0; }
};

static_assert(sizeof(Bookmark) == 32);

} // namespace snowflake
