// Which worker id this server has, from its settings or from a lease.
#pragma once

#include "core/layout.h"
#include "snowflake/settings.h"

namespace snowflake
{

enum class WorkerSource {
    none,
    whole,  // worker_id
    halves, // datacenter_id and machine_id
    lease,  // coordinator, with or without datacenter_id
    conflict,
};

WorkerSource worker_source(const SnowflakeSettings &settings);

// A worker id, and the ticks for which this server may use it: those that start in (floor, limit].
struct WorkerGrant {
    int64 worker;
    Publication::Edition edition; // of the settings; the grant ends with it
    bool is_leased = false;
    UnixTime floor = distant_past;
    UnixTime limit = distant_future;
    UnixTime renew_after = distant_future;

    bool is_current() const { return edition == published_snowflake_settings->edition(); }
};

// Waits briefly if there is no lease yet, or if it ends before `tick_start`.
WorkerGrant worker_grant(const Layout &layout, UnixTime tick_start = distant_past);

// The value of the layout's worker field, if this server has an id that fits it.
std::optional<int64> current_worker(const Layout &layout);

} // namespace snowflake
