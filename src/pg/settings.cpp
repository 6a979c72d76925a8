#include "pg/settings.h"

extern "C" {
#include "postmaster/interrupt.h"
#include "utils/timestamp.h"
}

namespace snowflake
{
namespace
{

// Until the library is loaded, any connection may set these names, and PostgreSQL rejects the value
// when the setting is defined. But a value that came with the connection, or from ALTER ROLE or
// ALTER DATABASE, has by then displaced the server's value. The connection is left with the default
// until the next reload.
const char *displaced_setting;
TimestampTz displaced_since_reload;

// Notes whether the server's value of the setting is lost, and returns `name`. A release without
// GUC_ALLOW_IN_PARALLEL also loses it if the library is loaded during a parallel query.
const char *watch(const char *name)
{
    if (placeholder_source_of(name) > PGC_S_ARGV ||
        (allow_in_parallel == 0 && IsInParallelMode())) {
        displaced_setting = name;
        displaced_since_reload = PgReloadTime;
    }
    return name;
}

} // namespace

void define_integer_setting(const char *name, const char *description, int &variable, int min,
                            int max, int flags)
{
    DefineCustomIntVariable(watch(name), description, nullptr, &variable, variable, min, max,
                            PGC_SIGHUP, flags | allow_in_parallel, nullptr, nullptr, nullptr);
}

void define_boolean_setting(const char *name, const char *description, bool &variable)
{
    DefineCustomBoolVariable(watch(name), description, nullptr, &variable, variable, PGC_SIGHUP,
                             allow_in_parallel, nullptr, nullptr, nullptr);
}

void define_enum_setting(const char *name, const char *description, int &variable,
                         const config_enum_entry *values)
{
    DefineCustomEnumVariable(watch(name), description, nullptr, &variable, variable, values,
                             PGC_SIGHUP, allow_in_parallel, nullptr, nullptr, nullptr);
}

void define_text_setting(const char *name, const char *description, char *&variable,
                         const char *default_text, GucStringCheckHook check,
                         GucStringAssignHook assign, int flags)
{
    DefineCustomStringVariable(watch(name), description, nullptr, &variable, default_text,
                               PGC_SIGHUP, flags | allow_in_parallel, check, assign, nullptr);
}

void reload_settings_if_asked()
{
    if (ConfigReloadPending != 0) {
        ConfigReloadPending = 0;
        ProcessConfigFile(PGC_SIGHUP);
    }
}

void require_server_settings()
{
    if (unlikely(displaced_setting != nullptr) && displaced_since_reload == PgReloadTime)
        ereport(ERROR, errcode(ERRCODE_CANT_CHANGE_RUNTIME_PARAM),
                errmsg("this connection does not have the server's value of %s", displaced_setting),
                errhint("Remove it from the connection's options, and from those of the role and "
                        "the database, and connect again."));
}

bool had_displaced_setting()
{
    return displaced_setting != nullptr;
}

} // namespace snowflake
