#include "stores/adapters/base64.h"

#include <stdexcept>

namespace snowflake
{
namespace
{

constexpr std::string_view alphabet =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

} // namespace

std::string base64_encode(std::string_view bytes)
{
    std::string text;
    unsigned bits = 0;
    unsigned pending = 0; // how many of the low bits are yet to be written
    for (const char byte : bytes) {
        bits = bits << 8 | static_cast<unsigned char>(byte);
        for (pending += 8; pending >= 6; pending -= 6)
            text += alphabet[bits >> (pending - 6) & 63];
    }
    if (pending > 0)
        text += alphabet[bits << (6 - pending) & 63];
    text.append((4 - text.size() % 4) % 4, '=');
    return text;
}

std::string base64_decode(std::string_view text)
{
    std::string bytes;
    unsigned bits = 0;
    unsigned pending = 0;
    for (const char c : text.substr(0, text.find_last_not_of('=') + 1)) {
        const auto digit = alphabet.find(c);
        if (digit == std::string_view::npos)
            throw std::invalid_argument("invalid base64");
        bits = bits << 6 | static_cast<unsigned>(digit);
        pending += 6;
        if (pending >= 8) {
            pending -= 8;
            bytes += static_cast<char>(bits >> pending & 255);
        }
    }
    return bytes;
}

} // namespace snowflake
