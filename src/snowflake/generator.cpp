#include "snowflake/generator.h"

#include "core/ceiling_policy.h"
#include "core/iso_time.h"
#include "core/layout_text.h"
#include "server/durability.h"
#include "server/extension_objects.h"
#include "server/settings.h"
#include "server/wait.h"
#include "snowflake/clock_reports.h"
#include "snowflake/leased_id.h"
#include "snowflake/settings.h"

extern "C" {
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
}

namespace snowflake
{
namespace
{

// The wall clock can jump during a sleep.
constexpr Millis longest_sleep{100};

Oid ceiling_in(Oid schema)
{
    return extension_relation(schema, ceiling_sequence_name);
}

} // namespace

SnowflakeGenerator snowflake_generator;

int64 SnowflakeGenerator::next_spaced(CallSite &site, const Layout &layout, int64 increment)
{
    Assert(increment > 1 && allows_increment(layout, increment));
    if (!site.trusts(checked_) || !(layout == layout_))
        begin_statement(site, layout);
    refill(coarse_clock(), 2 * increment);
    Assert(chunk_.count == 2 * increment && chunk_.step == 1);
    chunk_.count = 0;
    return last_id_ = chunk_.next + increment;
}

bool SnowflakeGenerator::allows_increment(const Layout &layout, int64 increment)
{
    return increment == 1 ||
           (layout.sequence_shift() == 0 && increment - 1 <= layout.max_sequence() / 2);
}

void SnowflakeGenerator::begin_statement(CallSite &site, const Layout &layout)
{
    // An error below must leave nothing that an enclosing statement could go on with.
    const bool is_checked = site.trusts(checked_);
    checked_ = {};
    chunk_.count = 0;
    streak_ = 0;

    if (!is_checked) {
        require_writable(site.command("snowflake_nextval()"));
        require_server_settings();
        // The function and the ceiling are created and dropped together.
        if (site.function != function_) {
            ceiling_sequence_ =
                ceiling_in(site.via == Via::own_function ? get_func_namespace(site.function)
                                                         : install_schema());
            function_ = site.function;
        }
        coverage_ = ceilings->read(ceiling_sequence_);
    }
    grant_ = worker_grant(layout);
    slot_ = &counter_table->pin(layout);
    layout_ = layout;

    if (std::exchange(transaction_, local_transaction_id()) != transaction_)
        last_id_ = -1;
    checked_ = site.stamp_checks();
}

DrawRequest SnowflakeGenerator::request(int64 block) const
{
    const Millis max_drift{snowflake_settings.max_drift_ms};
    return {grant_.worker,
            block > 1 ? block : chunk_size(streak_),
            std::max({coverage_.floor, grant_.floor, slot_->floor.load()}),
            std::min(coverage_.durable, grant_.limit),
            coverage_.floor - ceiling_max_lead(max_drift),
            max_drift,
            snowflake_settings.on_clock_regression == regression_continue,
            coverage_.floor_since,
            block};
}

// Takes a chunk, which is exactly `block` IDs if that is more than 1.
void SnowflakeGenerator::refill(int64 clock, int64 block)
{
    chunk_.count = 0;
    if (clock != taken_at_)
        streak_ = 0;

    SystemClock system_clock;
    for (bool has_waited = false;; clock = coarse_clock()) {
        const Draw draw = slot_->counter.take(layout_, request(block), system_clock);
        watch_clock(*slot_, layout_, draw);

        switch (draw.status) {
        case Draw::Status::granted:
            Assert(draw.tick_start <= coverage_.durable && draw.tick_start <= grant_.limit);
            Assert(draw.ids.count > 0 && layout_.decode(draw.ids.next).worker == grant_.worker);
            // If that had to wait, these IDs lag the clock.
            if (extend_limits(draw) && coarse_clock() != clock)
                break;
            chunk_ = draw.ids;
            taken_at_ = clock;
            streak_ += chunk_.count;
            return;
        case Draw::Status::beyond_limit:
            extend_limits(draw);
            break;
        case Draw::Status::clock_behind:
        case Draw::Status::wait:
            if (draw.status == Draw::Status::clock_behind &&
                snowflake_settings.on_clock_regression == regression_error)
                report_clock_behind(draw);
            if (!std::exchange(has_waited, true))
                ++slot_->waits;
            sleep_on_latch(
                std::min(draw.status == Draw::Status::wait ? draw.pause : draw.regression,
                         longest_sleep),
                WaitFor::clock);
            break;
        case Draw::Status::before_epoch:
            report_before_epoch(layout_);
        case Draw::Status::exhausted:
            report_exhausted(layout_);
        }
    }
}

// Waits for a lease and a ceiling that cover the draw's tick. If they already do, it only sets
// about raising those that are running low. Returns whether there was anything to do.
bool SnowflakeGenerator::extend_limits(const Draw &draw)
{
    const bool lease_is_low = draw.tick_start > grant_.renew_after;
    if (lease_is_low) {
        grant_ = worker_grant(layout_, draw.tick_start);
        if (draw.tick_start > grant_.renew_after)
            request_renewal(draw.tick_start);
    }

    // Slack matters only to a tick that is ahead, and working it out reads a clock.
    const Millis slack = draw.tick_start > draw.now
                             ? ceiling_slack(elapsed_since(coverage_.floor_since))
                             : Millis{0};
    const bool needs_ceiling = draw.tick_start > coverage_.durable ||
                               ceiling_is_low(coverage_.reserved, draw.now, draw.tick_start, slack);
    if (needs_ceiling)
        coverage_ = ceilings->cover(ceiling_sequence_, draw.now, draw.tick_start);
    return lease_is_low || needs_ceiling;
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
    begin_statement(site, layout);
    const UnixTime position =
        std::max({wall_time(), layout.epoch(),
                  slot_->counter.last_tick_start(layout).value_or(distant_past)});
    const int64 later_ticks = layout.last_tick() - layout.tick_at(position);
    if (count > 0 && later_ticks < 0)
        report_exhausted(layout);
    if (count > 0 && (count - 1) >> layout.sequence_bits > later_ticks)
        ereport(ERROR, errcode(ERRCODE_SEQUENCE_GENERATOR_LIMIT_EXCEEDED),
                errmsg("layout \"%s\" does not have %lld IDs left", layout_name(layout).data(),
                       static_cast<long long>(count)));
}

int64 SnowflakeGenerator::highest_possible(const Layout &layout)
{
    checked_ = {}; // its counter is about to be unpinned
    const UnixTime floor = ceilings->read(ceiling_in(install_schema())).floor;
    const CounterSlot &slot = counter_table->pin(layout);
    return layout.max_id_at(
        std::max({wall_time(), floor, slot.floor.load(),
                  slot.counter.last_tick_start(layout).value_or(distant_past)}));
}

bool SnowflakeGenerator::is_within_reach(const Layout &layout, int64 id)
{
    if (id < 0)
        return true;
    const Tick tick = layout.decode(id).tick;
    // Without the one tick, values that follow highest_possible() would be refused by chance.
    const Millis reach = std::max(Millis{snowflake_settings.max_drift_ms}, layout.unit());
    return tick < layout.last_tick() &&
           (layout.start_of(tick) - wall_time() <= reach || id <= highest_possible(layout));
}

void SnowflakeGenerator::move_above(const Layout &layout, int64 past_id)
{
    if (past_id < 0)
        return;
    checked_ = {};
    ceilings->cover(ceiling_in(install_schema()), wall_time(),
                    layout.start_of(layout.decode(past_id).tick));
    counter_table->pin(layout).counter.advance(past_id);
}

void SnowflakeGenerator::advance(const Layout &layout, int64 past_id)
{
    require_writable("snowflake_advance()");
    const Tick tick = layout.decode(past_id).tick;
    if (tick == layout.last_tick())
        ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
                errmsg("ID %lld is in the last tick of layout \"%s\"",
                       static_cast<long long>(past_id), layout_name(layout).data()));

    if (layout.start_of(tick) - wall_time() > Millis{snowflake_settings.max_drift_ms})
        ereport(WARNING,
                errmsg("ID %lld is further ahead of the clock than pg_snowflake.max_drift",
                       static_cast<long long>(past_id)),
                errdetail("After a restart, every layout goes on from %s, and until then the clock "
                          "counts as having gone back.",
                          format_iso_time(layout.start_of(tick)).data()),
                errhint("If the ID or the layout was wrong, see snowflake_rewind()."));
    move_above(layout, past_id);
}

void SnowflakeGenerator::rewind()
{
    require_writable("snowflake_rewind()");
    checked_ = {};

    // Statements of this database rely on the ceiling that they have read.
    const Oid sequence = ceiling_in(install_schema());
    LockRelationOid(sequence, ExclusiveLock);

    // IDs from before the jump can be this far ahead by right, and must not come again.
    const UnixTime now = wall_time();
    const UnixTime limit = now + std::max(Millis{snowflake_settings.max_drift_ms}, ceiling_lead);
    const XLogRecPtr lowered = ceilings->rewind(sequence, limit);
    counter_table->rewind(limit, now);
    await_durable(lowered);
}

} // namespace snowflake
