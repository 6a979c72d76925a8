// One background worker for the whole server, which fetches ranges ahead of need, and probes the
// stores that are down so that no draw has to find out whether they have come back.
//
// The worker only saves time. If it is slow, the queue overflows or no worker slot is free, the
// backend that finds the cache empty fetches for itself.
#pragma once

#include "segment/remote/fetch.h"

namespace snowflake
{

bool has_store_that_is_down(const Attachment &attachment);

// Lets a backend that has got its range probe a store that the prefetch worker should long have
// probed. The probe gets so little time that a distant store stays marked as down until a draw
// needs it.
void probe_overdue_stores(const Attachment &attachment);

// Starts the worker if there is none. When the queue is full, its oldest order is dropped.
void submit_prefetch(const FetchOrder &order);

} // namespace snowflake
