// The parts of a store's URL that must not be shown.
#pragma once

#include <array>
#include <string_view>

namespace snowflake
{

// These are libpq's. No other store takes a secret as a parameter.
constexpr std::array<std::string_view, 5> secret_parameters{
    "password", "sslpassword", "oauth_client_secret", "scram_client_key", "scram_server_key"};

// Overwrites with "*" the secrets of a URL that its adapter has accepted. The parameters after a
// secret one stay readable, since they can name the host.
void mask_passwords(char *url);

// The same for any text that may hold a URL, even a malformed one. There a "&" may be a part of the
// secret that should have been written as %26, so a secret parameter is masked to the end of
// `text`.
void mask_possible_passwords(char *text);

} // namespace snowflake
