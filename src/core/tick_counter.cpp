#include "core/tick_counter.h"

namespace snowflake
{
namespace
{

// The smallest fields with this worker that encode to more than `last`. The last ID can carry
// another worker after a reload, a new lease or snowflake_advance().
IdFields successor(const Layout &layout, const IdFields &last, int64_t worker)
{
    if (worker > last.worker)
        return {last.tick, worker, layout.worker_last ? last.sequence : 0};
    if ((worker == last.worker || layout.worker_last) && last.sequence < layout.max_sequence())
        return {last.tick, worker, last.sequence + 1};
    return {last.tick + 1, worker, 0};
}

// Where a tick's sequence field starts: at a scattered place in its lower half, so that id % n is
// evenly spread under light traffic. Without a worker field, only the `salt` keeps two servers from
// choosing the same place.
int64_t scattered_start(const Layout &layout, Tick tick, Uptime salt)
{
    // Each multiplication by an odd constant carries low bits up, and each shift high bits down.
    auto bits = static_cast<uint64_t>(tick);
    if (layout.worker_bits == 0)
        bits ^= static_cast<uint64_t>(salt.time_since_epoch().count()) << 16;
    for (int round = 0; round < 2; ++round) {
        bits *= 0x9e3779b97f4a7c15;
        bits ^= bits >> 32;
    }
    return static_cast<int64_t>(bits & all_ones(layout.counting_bits() - 1));
}

struct Step {
    IdFields next;
    enum {
        free,     // in the last ID's tick, or in one that the clock has reached
        borrowed, // into a tick ahead of the clock, which max_drift bounds
        paced,    // into such a tick, when the lead is already more than max_drift
        to_floor, // into the first tick after a floor that the clock has not passed
    } kind;
};

// A restart, a new lease or a clock set back can leave the counter further ahead than max_drift
// allows. Waiting for the clock would stop all IDs, and borrowing would let the lead grow with
// each restart. So such a counter moves no faster than the monotonic clock.
Step plan_step(const Layout &layout, const DrawRequest &request, int64_t last_id, UnixTime now,
               Uptime salt)
{
    const Tick clock_tick = layout.tick_at(now);
    const Tick floor_tick = layout.tick_at(request.floor) + 1;
    const int64_t latest_start = layout.max_sequence() - (request.least - 1);

    if (last_id >= 0) {
        const IdFields last = layout.decode(last_id);
        IdFields next = successor(layout, last, request.worker);
        if (next.sequence > latest_start)
            next = {next.tick + 1, request.worker, 0};
        if (next.tick >= std::max(clock_tick, floor_tick)) {
            if (next.tick == last.tick || next.tick == clock_tick)
                return {next, Step::free};
            const bool inherited = layout.start_of(last.tick) - now > request.max_drift;
            return {next, inherited ? Step::paced : Step::borrowed};
        }
    }
    if (clock_tick >= floor_tick) {
        const int64_t start = std::min(scattered_start(layout, clock_tick, salt), latest_start);
        return {{clock_tick, request.worker, start}, Step::free};
    }
    return {{floor_tick, request.worker, 0}, Step::to_floor};
}

// When the counter may enter the first tick after its floor. A floor is an earlier ceiling, and so
// includes that ceiling's slack. Beyond max_drift the draw waits out the slack too. Otherwise each
// restart, or each copy of a database, would add the slack to the lead again.
Uptime floor_ready_at(const Layout &layout, const DrawRequest &request, Millis lead)
{
    return request.floor_since + layout.unit() +
           (lead > request.max_drift ? ceiling_max_slack : Millis{0});
}

} // namespace

Draw TickCounter::take(const Layout &layout, const DrawRequest &request, Clock &clock)
{
    for (;;) {
        Draw draw{};
        const auto refuse = [&draw](Draw::Status status) {
            draw.status = status;
            return draw;
        };

        int64_t last_id = last_id_.load();
        const UnixTime latest_clock = std::max(latest_clock_.load(), request.clock_floor);
        draw.now = clock.wall();
        draw.regression = std::max(latest_clock - draw.now, Millis{0});
        if (draw.regression > Millis{0} && !request.tolerate_regression)
            return refuse(Draw::Status::clock_behind);

        const Step step = plan_step(layout, request, last_id, draw.now, created_);
        if (step.next.tick < 0)
            return refuse(Draw::Status::before_epoch);
        if (step.next.tick > layout.last_tick())
            return refuse(Draw::Status::exhausted);

        draw.tick_start = layout.start_of(step.next.tick);
        const Millis lead = draw.tick_start - draw.now;
        const bool is_paced = step.kind == Step::paced || step.kind == Step::to_floor;
        Uptime paced_at{}, uptime{};
        if (step.kind == Step::borrowed) {
            draw.pause = lead - request.max_drift;
        } else if (is_paced) {
            paced_at = paced_at_.load();
            uptime = clock.monotonic();
            Uptime ready_at = paced_at + layout.unit();
            if (step.kind == Step::to_floor)
                ready_at = std::max(ready_at, floor_ready_at(layout, request, lead));
            draw.pause = std::min(lead, std::chrono::ceil<Millis>(ready_at - uptime));
        }
        if (draw.pause > Millis{0})
            return refuse(Draw::Status::wait);
        if (draw.tick_start > request.limit)
            return refuse(Draw::Status::beyond_limit);
        if (is_paced && !paced_at_.compare_exchange_strong(paced_at, uptime))
            continue;

        draw.ids = {layout.encode(step.next), int64_t{1} << layout.sequence_shift(),
                    std::min(request.count, layout.max_sequence() - step.next.sequence + 1)};
        // Every shard of the last ID counts as used, because a layout that shares this counter may
        // have its sequence field in those bits.
        draw.last_id = (draw.ids.next + (draw.ids.count - 1) * draw.ids.step) | layout.max_shard();
        if (last_id_.compare_exchange_strong(last_id, draw.last_id)) {
            raise_to(latest_clock_, draw.now);
            draw.status = Draw::Status::granted;
            return draw;
        }
    }
}

void TickCounter::rewind(const Layout &layout, UnixTime limit, UnixTime now)
{
    // The time field's width is left out, because layouts that differ in it share a counter.
    const Tick tick = std::clamp<Tick>(layout.tick_at(limit), 0, INT64_MAX >> layout.time_shift());
    lower_to(last_id_, tick << layout.time_shift() | all_ones(layout.time_shift()));
    lower_to(latest_clock_, now);
}

std::optional<UnixTime> TickCounter::last_tick_start(const Layout &layout) const
{
    const int64_t last_id = last_id_.load();
    if (last_id < 0)
        return std::nullopt;
    return layout.start_of(layout.decode(last_id).tick);
}

} // namespace snowflake
