// The parts of a store's URL that must not be shown.
#pragma once

namespace snowflake
{

// Overwrites with "*" whatever in `text` could be the password of a URL, even of a malformed one.
void mask_passwords(char *text);

} // namespace snowflake
