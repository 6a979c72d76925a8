#include "snowflake/generator.h"

#include "core/ceiling_policy.h"
#include "core/layout_text.h"
#include "pg/extension_objects.h"
#include "pg/settings.h"
#include "pg/wait.h"
#include "snowflake/leased_id.h"
#include "snowflake/server_ceiling.h"
#include "snowflake/settings.h"
#include "snowflake/standby.h"

extern "C" {
#include "utils/lsyscache.h"
}

namespace snowflake
{
namespace
{

// A wait is cut into short sleeps, because the wall clock can jump during one.
constexpr Millis longest_sleep{100};

} // namespace

SnowflakeGenerator snowflake_generator;

int64 SnowflakeGenerator::next_with_checks(CallSite &site, const Layout &layout)
{
    Lane &lane = checked_lane(site, layout);
    if (const int64 clock = coarse_clock(); lane.chunk.count == 0 || clock != lane.taken_at)
        refill(lane, clock);
    site.warm_if_trusted(lane.checked);
    return last_id_ = lane.chunk.pop();
}

int64 SnowflakeGenerator::next_spaced(CallSite &site, const Layout &layout, int64 increment)
{
    Assert(increment > 1 && allows_increment(layout, increment));
    Lane &lane = checked_lane(site, layout);
    refill(lane, coarse_clock(), 2 * increment);
    Assert(lane.chunk.count == 2 * increment && lane.chunk.step == 1);
    lane.chunk.count = 0;
    return last_id_ = lane.chunk.next + increment;
}

bool SnowflakeGenerator::allows_increment(const Layout &layout, int64 increment)
{
    return increment == 1 ||
           (layout.sequence_shift() == 0 && increment - 1 <= layout.max_sequence() / 2);
}

Lane &SnowflakeGenerator::checked_lane(CallSite &site, const Layout &layout)
{
    site.cool();
    const Stamp stamp = site.stamp_checks();
    if (!site.trusts(checked_))
        check_ceiling(site, stamp);

    Lane &lane = lane_of(layout);
    if (!site.trusts(lane.checked) || !(layout == lane.layout)) {
        // An error must leave nothing that an enclosing statement could go on with.
        distrust(lane.checked);
        lane.chunk.count = 0;
        lane.streak = 0;
        lane.grant = grant(layout);
        lane.layout = layout;
        lane.checked = stamp;
    }
    site.generator = &lane;
    return lane;
}

void SnowflakeGenerator::check_ceiling(const CallSite &site, const Stamp &stamp)
{
    distrust(checked_);
    if (!standing_.hold(ceiling_sequence_, StandingChecks::any_caller)) {
        standing_ = {};
        const StandingChecks made(StandingChecks::any_caller);
        is_standby_ = draws_as_standby(site.command("snowflake_nextval()"));
        require_server_settings();
        if (is_standby_) {
            coverage_ = Coverage::unbounded();
        } else {
            // Our own functions are in the same schema as the ceiling's sequence. Using their
            // schema spares a new connection a read of pg_extension.
            ceiling_sequence_ = ceiling_sequence_in(site.via == Via::own_function
                                                        ? get_func_namespace(site.function)
                                                        : install_schema());
            coverage_ = ceilings->read(ceiling_sequence_);
            standing_ = made;
        }
    } else if (!ceilings->is_current(coverage_)) {
        coverage_ = ceilings->read(ceiling_sequence_);
    }

    if (transaction_ != local_transaction_id())
        last_id_ = -1;
    transaction_ = local_transaction_id();
    checked_ = stamp;
}

void SnowflakeGenerator::distrust_checks()
{
    distrust(checked_);
    distrust_lanes();
}

WorkerGrant SnowflakeGenerator::grant(const Layout &layout, UnixTime tick_start) const
{
    return is_standby_ ? standby_grant(layout, tick_start) : worker_grant(layout, tick_start);
}

DrawRequest SnowflakeGenerator::request(const Lane &lane, int64 block) const
{
    const ServerBounds server = is_standby_ ? ServerBounds::unbounded() : server_ceiling->bounds();
    const SnowflakeSettings &settings = snowflake_settings();
    const UnixTime inherited = std::max(coverage_.floor, server.floor);

    // A leased worker id needs no failover floor, because no other server can have had that id for
    // the same ticks.
    const UnixTime worker_floor = lane.grant.is_leased ? lane.grant.floor : server.failover_floor;
    return {lane.grant.worker,
            block > 1 ? block : chunk_size(lane.streak),
            std::max({inherited, worker_floor, lane.slot->floor.load()}),
            std::min({coverage_.durable, server.ceiling, lane.grant.limit}),
            inherited - ceiling_max_lead(settings.max_drift(), server.failover_lead),
            settings.max_drift(),
            settings.on_clock_regression == regression_continue,
            std::max(coverage_.floor_since, server.since),
            block};
}

// Finds the cause of a regression: a clock that has gone back, or a database's ceiling that was put
// ahead of the clock.
Regression SnowflakeGenerator::explain(const DrawRequest &request, const Draw &draw) const
{
    if (likely(draw.regression == Millis{0}) || draw.now + draw.regression > request.clock_floor)
        return {draw.regression, InvalidOid};
    server_ceiling->compare_with_database(coverage_.floor);
    const Oid database = server_ceiling->raised_in();
    return {database != InvalidOid ? request.floor - draw.now : draw.regression, database};
}

// Takes a chunk, which is exactly `block` IDs if that is more than 1.
void SnowflakeGenerator::refill(Lane &lane, int64 clock, int64 block)
{
    lane.chunk.count = 0;
    if (clock != lane.taken_at)
        lane.streak = 0;

    SystemClock system_clock;
    for (bool has_waited = false;; clock = coarse_clock()) {
        if (unlikely(!lane.grant.is_current()))
            lane.grant = grant(lane.layout);
        const DrawRequest wanted = request(lane, block);
        const Draw draw = lane.slot->counter.take(lane.layout, wanted, system_clock);

        // The worker id must still be the server's now that the IDs are taken.
        if (unlikely(!lane.grant.is_current()))
            continue;
        const Regression regression = explain(wanted, draw);
        watch_clock(*lane.slot, lane.layout, draw, regression);

        switch (draw.status) {
        case Draw::Status::granted:
            Assert(draw.tick_start <= coverage_.durable && draw.tick_start <= lane.grant.limit);
            Assert(draw.ids.count > 0 &&
                   lane.layout.decode(draw.ids.next).worker == lane.grant.worker);
            // If extend_limits() had to wait, these IDs now lag the clock, so draw again.
            if (extend_limits(lane, draw) && coarse_clock() != clock)
                break;
            lane.chunk = draw.ids;
            lane.taken_at = clock;
            lane.streak += lane.chunk.count;
            return;
        case Draw::Status::beyond_limit:
            extend_limits(lane, draw);
            break;
        case Draw::Status::clock_behind:
        case Draw::Status::wait:
            if (draw.status == Draw::Status::clock_behind &&
                snowflake_settings().on_clock_regression == regression_error)
                report_regression(regression);
            if (!std::exchange(has_waited, true))
                ++lane.slot->waits;
            sleep_on_latch(
                std::min(draw.status == Draw::Status::wait ? draw.pause : draw.regression,
                         longest_sleep),
                WaitFor::clock);
            break;
        case Draw::Status::before_epoch:
            report_before_epoch(lane.layout);
        case Draw::Status::exhausted:
            report_exhausted(lane.layout);
        }
    }
}

// Waits until the lease and both ceilings cover the draw's tick. If they already do, this only
// starts to extend those that are running low. Returns whether there was anything to do.
bool SnowflakeGenerator::extend_limits(Lane &lane, const Draw &draw)
{
    const bool lease_is_low = draw.tick_start > lane.grant.renew_after;
    if (lease_is_low) {
        lane.grant = grant(lane.layout, draw.tick_start);
        if (draw.tick_start > lane.grant.renew_after)
            request_renewal(draw.tick_start);
    }
    if (is_standby_)
        return lease_is_low;

    // Slack matters only to a tick that is ahead, and working it out reads a clock.
    const Millis slack = draw.tick_start > draw.now
                             ? ceiling_slack(elapsed_since(coverage_.floor_since))
                             : Millis{0};
    const bool needs_ceiling = draw.tick_start > coverage_.durable ||
                               ceiling_is_low(coverage_.reserved, draw.now, draw.tick_start, slack);
    if (needs_ceiling)
        coverage_ = ceilings->cover(ceiling_sequence_, draw.now, draw.tick_start);
    return server_ceiling->cover(draw.now, draw.tick_start) || lease_is_low || needs_ceiling;
}

int64 SnowflakeGenerator::current() const
{
    if (transaction_ != local_transaction_id() || last_id_ < 0)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("no Snowflake ID has been generated in this transaction"),
                errhint("Call snowflake_currval() in the transaction that generated the ID, or use "
                        "INSERT ... RETURNING."));
    return last_id_;
}

void SnowflakeGenerator::check_usable(const Layout &layout)
{
    require_server_settings();
    worker_grant(layout);
    if (wall_time() < layout.epoch())
        report_before_epoch(layout);
    if (wall_time() >= layout.runs_out())
        report_exhausted(layout);
}

void SnowflakeGenerator::check_supply(CallSite &site, const Layout &layout, int64 count)
{
    const CounterSlot &slot = *checked_lane(site, layout).slot;
    const UnixTime position = std::max(
        {wall_time(), layout.epoch(), slot.counter.last_tick_start(layout).value_or(distant_past)});
    const int64 later_ticks = layout.last_tick() - layout.tick_at(position);
    if (count > 0 && later_ticks < 0)
        report_exhausted(layout);
    if (count > 0 && (count - 1) >> layout.counting_bits() > later_ticks)
        ereport(ERROR, errcode(ERRCODE_SEQUENCE_GENERATOR_LIMIT_EXCEEDED),
                errmsg("layout \"%s\" does not have %lld IDs left", layout_name(layout).data(),
                       static_cast<long long>(count)));
}

} // namespace snowflake
