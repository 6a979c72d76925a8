// Telling users how to change a setting. A cluster manager may have turned ALTER SYSTEM off.
#pragma once

namespace snowflake
{

bool allows_alter_system();

// The end of a hint, which begins in lower case. `line` is "name = value".
const char *how_to_set(const char *line);

} // namespace snowflake
