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

    // The last ID of this transaction.
    int64 current() const;

    // Raises an error unless `count` more IDs could be issued before the layout runs out.
    void check_supply(CallSite &site, const Layout &layout, int64 count);

    void advance(Oid function, const Layout &layout, int64 past_id);
    void rewind(Oid function);

private:
    void begin_statement(CallSite &site, const Layout &layout);
    void refill(int64 clock);
    DrawRequest request() const;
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

} // namespace snowflake
