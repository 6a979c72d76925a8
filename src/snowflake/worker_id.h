// The settings of the Snowflake generator, and which worker id they or a lease give this server.
#pragma once

#include <tuple>

#include "core/layout.h"
#include "pg/settings.h"
#include "pg/shared_memory.h"

namespace snowflake
{

constexpr int unset = -1;

enum RegressionMode { regression_continue, regression_wait, regression_error };

struct SnowflakeSettings {
    int worker_id = unset;
    int datacenter_id = unset;
    int machine_id = unset;
    int max_drift_ms = 10000;
    int on_clock_regression = regression_continue;
    bool has_coordinator = false;
    bool standby_ids = false;

    Millis max_drift() const { return Millis{max_drift_ms}; }

    bool operator==(const SnowflakeSettings &other) const { return fields() == other.fields(); }

private:
    std::tuple<int, int, int, int, int, bool, bool> fields() const
    {
        return {worker_id,           datacenter_id,   machine_id, max_drift_ms,
                on_clock_regression, has_coordinator, standby_ids};
    }
};

// The settings as this process last read them.
extern SnowflakeSettings own_snowflake_settings;

// A new edition also begins when the server loses or changes its leased worker id.
extern Shared<Published<SnowflakeSettings>> published_snowflake_settings;

// The settings as the whole server has them. The generator uses these.
inline const SnowflakeSettings &snowflake_settings()
{
    return published_snowflake_settings->current(own_snowflake_settings);
}

void define_snowflake_settings();

enum class WorkerSource {
    none,
    whole,    // worker_id
    halves,   // datacenter_id and machine_id
    lease,    // coordinator, with or without datacenter_id
    conflict, // two sources, or an invalid value
};

WorkerSource worker_source(const SnowflakeSettings &settings);

// Whether none of the settings that give a worker id is set.
bool has_no_id(const SnowflakeSettings &settings);

// The id that a server then has from this database's cluster, if there is one.
std::optional<int> id_from_cluster(const SnowflakeSettings &settings);

// An id as another server shows it, which may be the bare text of its configuration file.
int parse_id(const char *text);

// A worker id, and the ticks for which this server may use it: those that start in (floor, limit].
struct WorkerGrant {
    int64 worker;
    Publication::Edition edition; // of the settings; the grant ends with it
    bool is_leased = false;
    UnixTime floor = distant_past;
    UnixTime limit = distant_future;
    UnixTime renew_after = distant_future;
    bool is_of_database = false; // another database of this server may have another id

    bool is_current() const
    {
        return edition == published_snowflake_settings.attached()->edition();
    }
};

// Waits briefly if there is no lease yet, or if it ends before `tick_start`.
WorkerGrant worker_grant(const Layout &layout, UnixTime tick_start = distant_past);

// The value of the layout's worker field, if this server has an id that fits it.
std::optional<int64> current_worker(const Layout &layout);

// The same for a server with these settings, unless it leases.
std::optional<int64> static_worker(const SnowflakeSettings &settings, const Layout &layout);

// As worker_grant(), but it raises an error instead of giving a worker id that is not leased. A
// standby can write no ceiling. It needs none while it has a lease, because the store gives each
// window of a worker id only once, whatever becomes of the server.
WorkerGrant standby_grant(const Layout &layout, UnixTime tick_start);

[[noreturn]] void report_no_standby_ids(const char *command);

// The lease that this server holds or last held, as snowflake_status shows it.
struct LeaseStatus {
    const char *state = nullptr;
    std::optional<int64> worker;
    std::optional<UnixTime> until;
    const char *last_error = nullptr;
};

LeaseStatus lease_status();

// The lease worker sets these hooks when it is registered, which needs preloading.
struct LeaseHooks {
    // Waits briefly for a lease that ends after `tick_start`, and raises an error if none comes.
    WorkerGrant (*await)(UnixTime tick_start);

    // Asks for a lease that reaches well past `tick_start`, and does not wait for it.
    void (*request_renewal)(UnixTime tick_start);

    LeaseStatus (*status)();
};

extern const LeaseHooks *lease_hooks;

} // namespace snowflake
