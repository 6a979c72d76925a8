// Checking pg_snowflake.coordinator.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

constexpr const char *coordinator_setting = "pg_snowflake.coordinator";

// The setting's check hook. It masks the password in `value`, which is what SHOW and pg_settings
// give, and puts the whole URL in `extra`.
bool check_coordinator_url(char **value, void **extra, GucSource source);

} // namespace snowflake
