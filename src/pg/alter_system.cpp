#include "pg/alter_system.h"

#include <unistd.h>

#include "pg/compat.h"

namespace snowflake
{

// Before 17, a cluster manager turns it off by making its file read-only.
bool allows_alter_system()
{
    const char *setting = GetConfigOption("allow_alter_system", true, false);
    return (setting == nullptr || strcmp(setting, "on") == 0) &&
           (access(PG_AUTOCONF_FILENAME, W_OK) == 0 || errno == ENOENT);
}

// ALTER SYSTEM fails in a string with other statements.
const char *how_to_set(const char *line)
{
    return allows_alter_system()
               ? psprintf("have a superuser run: ALTER SYSTEM SET %s; Then run: "
                          "SELECT pg_reload_conf();",
                          line)
               : psprintf("put this line into the configuration, and reload it: %s", line);
}

} // namespace snowflake
