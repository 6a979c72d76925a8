// Keeping the password of pg_snowflake.coordinator out of views and logs.
#pragma once

namespace snowflake
{

// PostgreSQL logs a changed setting's new value, and the text of a statement that failed.
void mask_coordinator_in_log();

} // namespace snowflake
