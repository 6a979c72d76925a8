#include "pg/settings.h"

#include "pg/clock.h"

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

bool is_defining;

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

// Changes only when the wall clock is stepped.
Millis wall_clock_offset()
{
    return wall_time().time_since_epoch() - std::chrono::floor<Millis>(uptime().time_since_epoch());
}

// Whether this process's values are those of the configuration at PgReloadTime. A worker may have
// got its values from the backend that started it, while its PgReloadTime is the postmaster's.
// Nor does a reload bring back a displaced value that came from the server's command line.
bool has_own_reading()
{
    if (displaced_setting != nullptr || IsParallelWorker())
        return false;
    return MyBackendType == B_BACKEND || PgReloadTime >= MyStartTimestamp;
}

} // namespace

void define_integer_setting(const char *name, const char *description, int &variable, int min,
                            int max, int flags)
{
    define_setting(watch(name), [&](const char *as) {
        DefineCustomIntVariable(as, description, nullptr, &variable, variable, min, max, PGC_SIGHUP,
                                flags | allow_in_parallel, nullptr, nullptr, nullptr);
    });
}

void define_boolean_setting(const char *name, const char *description, bool &variable)
{
    define_setting(watch(name), [&](const char *as) {
        DefineCustomBoolVariable(as, description, nullptr, &variable, variable, PGC_SIGHUP,
                                 allow_in_parallel, nullptr, nullptr, nullptr);
    });
}

void define_enum_setting(const char *name, const char *description, int &variable,
                         const config_enum_entry *values)
{
    define_setting(watch(name), [&](const char *as) {
        DefineCustomEnumVariable(as, description, nullptr, &variable, variable, values, PGC_SIGHUP,
                                 allow_in_parallel, nullptr, nullptr, nullptr);
    });
}

void define_text_setting(const char *name, const char *description, char *&variable,
                         const char *default_text, GucStringCheckHook check,
                         GucStringAssignHook assign, int flags)
{
    is_defining = true;
    define_setting(watch(name), [&](const char *as) {
        DefineCustomStringVariable(as, description, nullptr, &variable, default_text, PGC_SIGHUP,
                                   flags | allow_in_parallel, check, assign, nullptr);
    });
    is_defining = false;
}

bool is_defining_setting()
{
    return is_defining;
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

bool Publication::accept_own_reading()
{
    if (!has_own_reading())
        return false;

    // Readings are dated by the wall clock, which may have gone back since the last one was
    // accepted, so allow for that step. A reading that is dated further in the future than the step
    // explains was made before an earlier step back, and is old.
    const Millis offset = wall_clock_offset();
    const int64 went_back =
        std::chrono::microseconds{std::max(offset_ - offset, Millis{0})}.count();
    const TimestampTz now = GetCurrentTimestamp();
    if (read_at_ && (PgReloadTime + went_back < *read_at_ || PgReloadTime > now + went_back))
        return false;
    read_at_ = std::min(PgReloadTime, now);
    offset_ = offset;
    return true;
}

} // namespace snowflake
