// IDs as 11 characters of 0-9A-Za-z, whose byte order is the order of the numbers.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace snowflake
{

constexpr size_t base62_length = 11;

// `id` must not be negative.
std::array<char, base62_length> to_base62(int64_t id);

struct ParsedBase62 {
    enum class Status { ok, malformed, too_large };

    Status status;
    int64_t id;
};

// Surrounding spaces are ignored, and leading zeros may be left out.
ParsedBase62 from_base62(std::string_view text);

} // namespace snowflake
