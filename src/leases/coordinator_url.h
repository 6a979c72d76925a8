// Checking pg_snowflake.coordinator, and keeping its password out of views and logs.
#pragma once

namespace snowflake
{

constexpr const char *coordinator_setting = "pg_snowflake.coordinator";

// Masks the password in `value`, which is what SHOW and pg_settings give, and puts the whole URL
// in `extra`.
bool check_coordinator_url(char **value, void **extra);

// PostgreSQL logs a changed setting's new value, and the text of a statement that failed.
void mask_coordinator_in_log();

} // namespace snowflake
