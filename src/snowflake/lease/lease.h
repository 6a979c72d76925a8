// Leasing a worker id from the store that pg_snowflake.coordinator names.
#pragma once

#include "core/lease.h"
#include "pg/compat.h"

namespace snowflake
{

struct LeaseSettings {
    const char *coordinator = "";
    const char *refusal = nullptr; // if the server started with an unusable coordinator, the remedy
    std::string_view password_file;
    WorkerPool worker_pool;
    bool allow_unsafe = false;
    bool worker_reuse = true;
    int window_ms = 10000;
};

extern LeaseSettings lease_settings;

void define_lease_settings();

// For ask_sources_hook; see snowflake/source.h. It is in this folder because it needs the adapters'
// module, which the rest of the generator may not use.
List *ask_sources(const List *sources, Millis patience);

// The worker is registered even if pg_snowflake.coordinator is unset. It then idles, so that a
// reload can turn leasing on.
void register_lease_worker();

} // namespace snowflake
