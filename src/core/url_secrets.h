// The parts of a store's URL that must not be shown.
#pragma once

#include <array>
#include <string_view>

namespace snowflake
{

// These are libpq's. No other store takes a secret as a parameter.
constexpr std::array<std::string_view, 5> secret_parameters{
    "password", "sslpassword", "oauth_client_secret", "scram_client_key", "scram_server_key"};

// Overwrites with "*" whatever in `text` could be the password of a URL, even of a malformed one.
void mask_passwords(char *text);

} // namespace snowflake
