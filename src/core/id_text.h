// IDs as text of a fixed length, whose byte order is the order of the numbers.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace snowflake
{

struct Alphabet {
    const char *name;
    std::string_view digits;
    size_t length;           // of an ID
    char (*normalize)(char); // the digit that a typed character stands for, or 0 to skip it
    const char *rule;        // a full sentence
};

extern const Alphabet base62;
extern const Alphabet base32; // Crockford's, in which TSIDs are written

using IdText = std::array<char, 14>;

// `id` must not be negative.
IdText id_to_text(int64_t id, const Alphabet &alphabet);

struct ParsedId {
    enum class Status { ok, malformed, too_large };

    Status status;
    int64_t id;
};

// Surrounding spaces are ignored, and leading zeros may be left out.
ParsedId id_from_text(std::string_view text, const Alphabet &alphabet);

} // namespace snowflake
