// Issuing Snowflake IDs in one backend.
//
// Once in each statement it looks up the worker id and the ceiling. It then takes IDs from the
// shared counter in chunks that grow while the statement is busy. A chunk is dropped when its
// statement ends, which keeps statements in order, and when the coarse clock moves, which keeps
// an ID's time close to the clock.
#pragma once

#include "core/chunk.h"
#include "core/layout.h"
#include "server/call_site.h"
#include "server/system_clock.h"
#include "snowflake/ceiling.h"
#include "snowflake/counter_table.h"
#include "snowflake/worker_id.h"

namespace snowflake
{

class SnowflakeGenerator
{
public:
    int64 next(CallSite &site, const Layout &layout)
    {
        if (unlikely(!site.trusts(checked_) || !(layout == layout_)))
            begin_statement(site, layout);
        if (const int64 clock = coarse_clock(); unlikely(chunk_.count == 0 || clock != taken_at_))
            refill(clock);
        return last_id_ = chunk_.pop();
    }

    // An ID for a sequence with INCREMENT n > 1, whose clients take the numbers around it for
    // themselves. Nobody else gets the n below it or the n - 1 above it.
    int64 next_spaced(CallSite &site, const Layout &layout, int64 increment);
    static bool allows_increment(const Layout &layout, int64 increment);

    // The last ID of this transaction.
    int64 current() const;

    // Raises the error that a draw would, if this server has no worker id that fits the layout or
    // the time lies outside it.
    static void check_usable(const Layout &layout);

    // Raises an error unless `count` more IDs could be issued before the layout runs out.
    void check_supply(CallSite &site, const Layout &layout, int64 count);

    // No ID that this database has given, or could give now, is above this one.
    int64 highest_possible(const Layout &layout);

    // Whether IDs can go on above `id` without a longer lead than they have or max_drift allows.
    bool is_within_reach(const Layout &layout, int64 id);

    // Both make later IDs greater than `past_id`, durably. The first is for one within reach.
    void move_above(const Layout &layout, int64 past_id);
    void advance(const Layout &layout, int64 past_id);

    void rewind();

private:
    void begin_statement(CallSite &site, const Layout &layout);
    void refill(int64 clock, int64 block = 1);
    DrawRequest request(int64 block) const;
    bool extend_limits(const Draw &draw);

    Stamp checked_{};
    Layout layout_{};
    Chunk chunk_{};
    int64 taken_at_ = 0; // by the coarse clock
    int64 last_id_ = -1;
    int64 streak_ = 0; // IDs taken since the coarse clock moved

    LocalTransactionId transaction_ = InvalidLocalTransactionId; // that last_id_ belongs to
    Oid function_ = InvalidOid; // through which ceiling_sequence_ was found
    Oid ceiling_sequence_ = InvalidOid;
    CounterSlot *slot_ = nullptr;
    WorkerGrant grant_{};
    Coverage coverage_{};
};

extern SnowflakeGenerator snowflake_generator;

} // namespace snowflake
