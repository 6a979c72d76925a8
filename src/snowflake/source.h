// Keeping a copy from drawing beside its source under one worker id. README.md has the argument.
#pragma once

#include "pg/clock.h"
#include "sequence/cluster.h"
#include "sequence/subscriptions.h"
#include "snowflake/worker_id.h"

namespace snowflake
{

// A server that this one was copied from, or takes rows from.
struct Source {
    Oid subscription; // InvalidOid for what primary_conninfo names
    const char *name; // of the subscription
    const char *conninfo;
    bool must_use_password;
};

// What one of a source's addresses has said.
struct SourceAnswer {
    const Source *source;
    const char *address;
    bool is_other_primary; // neither a standby nor this very server
    SnowflakeSettings ids; // only worker_id, datacenter_id and machine_id
};

// The longest that the sources may delay a draw, all together. It leaves room for the work around.
constexpr Millis source_patience{900};

// How long cancelled draws have waited since an inquiry last ran to its end. Without this, a silent
// source would fail every draw whose statement_timeout is below source_patience. It guards no other
// data, so no memory order matters.
struct CancelledWait {
    explicit CancelledWait(int /*tranche*/) {}

    std::atomic<int64> ms{0};
};

extern Shared<CancelledWait> cancelled_wait;

// Returns ask(patience), which asks other servers and waits no longer than that.
template <typename Ask>
List *ask_patiently(Ask ask)
{
    constexpr Millis least_patience{50};
    const Uptime began = uptime();
    List *volatile answers = NIL;
    PG_TRY();
    {
        answers =
            ask(std::max(source_patience - Millis{cancelled_wait->ms.load()}, least_patience));
    }
    PG_CATCH();
    {
        cancelled_wait->ms += elapsed_since(began).count();
        PG_RE_THROW();
    }
    PG_END_TRY();
    cancelled_wait->ms = 0;
    return answers;
}

// Asks a list of Sources, and returns the SourceAnswers that have come within `patience`. It needs
// libpq, which the generators reach only through a hook.
extern List *(*ask_sources_hook)(const List *sources, Millis patience);

// Null if primary_conninfo is empty.
Source *physical_source();

// Null if the subscription's connection string cannot be had.
Source *publisher_of(Subscription &subscription);

// This connection has nothing to ask while subscriptions_version is this.
inline uint64 sources_passed_at;

// Whether require_own_worker_id() must be called. Each statement asks this.
inline bool may_share_worker_id()
{
    return sources_passed_at != subscriptions_version || cluster_hooks != nullptr;
}

// Raises an error if a source that has not been passed yet, or another node of the cluster, would
// issue the same IDs. Not for use during recovery.
void require_own_worker_id(const Layout &layout, const WorkerGrant &grant);

} // namespace snowflake
