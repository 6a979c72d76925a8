// Keeping the password of pg_snowflake.coordinator out of the server log.
#pragma once

namespace snowflake
{

// Installs the log hook. PostgreSQL would log a changed setting's new value, and the text of a
// statement that failed.
void mask_coordinator_in_log();

} // namespace snowflake
