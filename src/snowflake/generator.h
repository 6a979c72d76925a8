// Issuing Snowflake IDs in one backend.
//
// Once in each statement the generator checks the worker id and the ceiling. It then takes IDs from
// the shared counter, in chunks that grow while the statement is busy. A chunk is dropped when its
// statement ends, so that a later statement gets greater IDs. It is also dropped when the coarse
// clock moves, so that an ID's time stays close to the clock and a running statement notices a new
// worker id.
#pragma once

#include "pg/system_clock.h"
#include "sequence/standing_checks.h"
#include "snowflake/ceiling.h"
#include "snowflake/clock_reports.h"
#include "snowflake/lanes.h"

namespace snowflake
{

class SnowflakeGenerator
{
public:
    int64 next(CallSite &site, const Layout &layout)
    {
        return site.is_warm() && likely(layout == lane_at(site).layout) && take_ready_id(site)
                   ? last_id_
                   : next_with_checks(site, layout);
    }

    // The two halves of next(). take_ready_id() is only for a warm site whose layout is the same as
    // in its last call, and sets last_id() if it returns true.
    bool take_ready_id(const CallSite &site)
    {
        Lane &lane = lane_at(site);
        if (unlikely(lane.chunk.count == 0) || unlikely(coarse_clock() != lane.taken_at))
            return false;
        last_id_ = lane.chunk.pop();
        return true;
    }
    int64 next_with_checks(CallSite &site, const Layout &layout);

    // Puts a shard into the ID that was just taken.
    int64 add_shard(int64 shard) { return last_id_ |= shard; }

    static Lane &lane_at(const CallSite &site) { return *static_cast<Lane *>(site.generator); }
    int64 last_id() const { return last_id_; }

    // An ID for a sequence with INCREMENT n > 1, whose clients use the numbers around each value as
    // keys too. No other draw gets the n numbers below the ID or the n - 1 above it.
    int64 next_spaced(CallSite &site, const Layout &layout, int64 increment);
    static bool allows_increment(const Layout &layout, int64 increment);

    // The last ID of this transaction.
    int64 current() const;

    // Raises the error that a draw would, if this server has no worker id that fits the layout or
    // the time lies outside it.
    static void check_usable(const Layout &layout);

    // Raises an error unless `count` more IDs could be issued before the layout runs out.
    void check_supply(CallSite &site, const Layout &layout, int64 count);

    // Makes the next draw repeat its checks and drop its chunk, even within the same statement.
    void distrust_checks();

private:
    Lane &checked_lane(CallSite &site, const Layout &layout);
    void check_ceiling(const CallSite &site, const Stamp &stamp);
    WorkerGrant grant(const Layout &layout, UnixTime tick_start = distant_past) const;
    void refill(Lane &lane, int64 clock, int64 block = 1);
    DrawRequest request(const Lane &lane, int64 block) const;
    Regression explain(const DrawRequest &request, const Draw &draw) const;
    bool extend_limits(Lane &lane, const Draw &draw);

    int64 last_id_ = -1;
    LocalTransactionId transaction_ = InvalidLocalTransactionId; // that last_id_ belongs to

    // The ceiling, which all lanes share.
    Stamp checked_{};
    StandingChecks standing_;
    Oid ceiling_sequence_ = InvalidOid;
    Coverage coverage_{};
    bool is_standby_ = false; // then neither kind of ceiling sets any bound
};

extern SnowflakeGenerator snowflake_generator;

} // namespace snowflake
