// Base64 with padding (RFC 4648), in which etcd's gateway carries keys and values.
#pragma once

#include <string>
#include <string_view>

namespace snowflake
{

std::string base64_encode(std::string_view bytes);

// Throws std::invalid_argument on a character outside the alphabet.
std::string base64_decode(std::string_view text);

} // namespace snowflake
