#include "core/base62.h"

#include "core/text.h"

namespace snowflake
{

constexpr std::string_view alphabet =
    "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

std::array<char, base62_length> to_base62(int64_t id)
{
    std::array<char, base62_length> text{};
    for (auto digit = text.rbegin(); digit != text.rend(); ++digit, id /= 62)
        *digit = alphabet[id % 62];
    return text;
}

ParsedBase62 from_base62(std::string_view text)
{
    text = trim(text);
    if (text.empty() || text.size() > base62_length ||
        text.find_first_not_of(alphabet) != std::string_view::npos)
        return {ParsedBase62::Status::malformed, 0};

    int64_t id = 0;
    for (const char digit : text) {
        if (__builtin_mul_overflow(id, 62, &id) ||
            __builtin_add_overflow(id, alphabet.find(digit), &id))
            return {ParsedBase62::Status::too_large, 0};
    }
    return {ParsedBase62::Status::ok, id};
}

} // namespace snowflake
