// Getting one range from whichever of a sequence's stores answers: which to ask, in what order, and
// for how long to go on.
#pragma once

#include "segment/cache_slot.h"
#include "segment/remote/attachment.h"
#include "segment/remote/connections.h"

namespace snowflake
{

// The prefetch worker has other sequences to see to, so it asks each store once and waits out no
// long pause. The worker keeps its connections open, while a backend closes its own after each
// call.
enum class Fetcher { backend, worker };

struct RangeWanted {
    int64 size;
    int64 least;
    int64 max_size;
    int64 max_value;
    bool is_dated; // max_value ends a period
    RemoteState remote;
};

struct StoreAnswers {
    bool has_asked = false;
    int giver = -1; // the store that gave a range

    // The last answer of each store that was asked. If no store gave a range, each store that was
    // not asked has its last failure from the health table, or the reason why it was not asked.
    std::array<std::optional<StoreAnswer>, max_stores> of;
};

// An error that arises during a call on a store is held in `deadline`.
StoreAnswers ask_stores(const Attachment &attachment, const RangeWanted &wanted, Fetcher fetcher,
                        LatchDeadline &deadline);

} // namespace snowflake
