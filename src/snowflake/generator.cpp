// The way of a Snowflake ID, from the SQL function down to the shared counter.
//
// Once in each statement the generator checks the database's ceiling and the worker id. It then
// takes IDs from the shared counter, in chunks that grow while the statement is busy. A chunk is
// dropped when its statement ends, so that a later statement gets greater IDs. It is also dropped
// after a few milliseconds, so that an ID's time stays close to the clock, and when the server's
// worker id changes.

#include "snowflake/generator.h"

#include "core/iso_time.h"
#include "pg/wait.h"
#include "sequence/session.h"
#include "sequence/takeover.h"
#include "snowflake/database_ceiling.h"
#include "snowflake/layout_type.h"
#include "snowflake/server_ceiling.h"
#include "snowflake/source.h"

namespace snowflake
{

// A wait is cut into short sleeps, because the wall clock can jump during one.
constexpr Millis longest_sleep{100};

// How far the clock is behind what it should read; 0 if it is not.
struct Regression {
    Millis amount;
    Oid raised_in; // the database whose ceiling is to blame, if it is not the clock
};

int64 last_snowflake_id = -1;
static LocalTransactionId last_id_transaction;

// What this backend knows of its database's ceiling, for all layouts.
static SequenceLock ceiling_lock;
static SequenceCheck ceiling_check;
static Coverage coverage;
static bool is_standby; // then neither ceiling sets any bound

// The first two are not inlined, so that the fast path needs only a small stack frame.
static pg_noinline Datum nextval_with_checks(FunctionCallInfo fcinfo);
static pg_noinline Datum sharded_id_with_checks(FunctionCallInfo fcinfo);
static LocalCounter &checked_counter(CallSite &site, const Layout &layout);
static void check_ceiling(CallSite &site);
static pg_noinline void find_ceiling(const CallSite &site);
static void set_coverage(const Coverage &read);
static void renew_grant(LocalCounter &counter, UnixTime tick_start = distant_past);
static bool continue_last_draw(LocalCounter &counter);
static pg_noinline void take_chunk(LocalCounter &counter, int64 block);
static int64 counted_worker(const LocalCounter &counter);
static ServerBounds read_bounds();
static DrawRequest make_request(LocalCounter &counter, const ServerBounds &server, int64 block);
static bool is_overtaken(CounterSlot &slot, const Draw &draw);
static bool extend_limits(LocalCounter &counter, const Draw &draw);
static Regression explain_regression(const DrawRequest &request, const Draw &draw);
static void watch_clock(CounterSlot &slot, const Layout &layout, const Draw &draw,
                        const Regression &regression);
[[noreturn]] static void report_regression(const Regression &regression);
[[noreturn]] static void report_before_epoch(const Layout &layout);
[[noreturn]] static void report_exhausted(const Layout &layout);

SQL_FUNCTION(nextval)
{
    if (const CallSite *site = fast_site(fcinfo);
        site != nullptr && likely(!PG_ARGISNULL(0)) &&
        likely(layout_argument(fcinfo, 0) == site->counter->layout) && take_ready_id(*site))
        PG_RETURN_INT64(last_snowflake_id);
    return nextval_with_checks(fcinfo);
}

static Datum nextval_with_checks(FunctionCallInfo fcinfo)
{
    CallSite &site = generator_site(fcinfo, 1);
    const Layout &layout = layout_argument(fcinfo, 0);
    refuse_shard_field(layout);
    PG_RETURN_INT64(next_id(site, layout));
}

int64 next_id(CallSite &site, const Layout &layout, int64 increment)
{
    LocalCounter &counter = checked_counter(site, layout);
    if (unlikely(increment > 1)) {
        Assert(allows_increment(layout, increment));
        take_chunk(counter, 2 * increment);
        Assert(counter.chunk.count == 2 * increment && counter.chunk.step == 1);
        counter.chunk.count = 0;
        return last_snowflake_id = counter.chunk.next + increment;
    }

    if (!counter.has_ready_id() && !continue_last_draw(counter))
        take_chunk(counter, 1);
    site.open_fast_path(counter.checked);
    return last_snowflake_id = counter.chunk.pop();
}

// Whether a new statement could be refused this grant, or be given another.
static bool is_grant_in_doubt(const WorkerGrant &grant)
{
    snowflake_settings(); // publishes what this backend has read since its last statement
    return !grant.is_current() || may_share_worker_id();
}

// Makes the checks of a statement, unless it has made them already.
static LocalCounter &checked_counter(CallSite &site, const Layout &layout)
{
    site.close_fast_path();
    if (!ceiling_check.holds(site))
        check_ceiling(site);

    LocalCounter &counter = local_counter(layout);
    if (!site.trusts(counter.checked) || !(layout == counter.layout)) {
        // An error must leave nothing that an enclosing statement could go on with.
        distrust(counter.checked);
        counter.chunk.count = 0;
        counter.streak = 0;
        if (!(std::exchange(counter.layout, layout) == layout))
            counter.drawn_at.reset();
        if (!counter.drawn_at || is_grant_in_doubt(counter.grant))
            renew_grant(counter);
        counter.checked = ceiling_check.stamp();
    }
    site.counter = &counter;
    return counter;
}

static void check_ceiling(CallSite &site)
{
    if (unlikely(is_standby)) // it has no sequence that could show its promotion
        ceiling_check.reset();
    const auto result = ceiling_check.begin(site, ceiling_lock, SequenceCheck::any_caller);

    if (unlikely(result == SequenceCheck::unknown))
        find_ceiling(site);
    if (unlikely(result != SequenceCheck::unchanged || !is_current(coverage)))
        set_coverage(is_standby ? Coverage::unbounded()
                                : read_database_ceiling(ceiling_lock.relid));

    if (std::exchange(last_id_transaction, local_transaction_id()) != local_transaction_id())
        last_snowflake_id = -1;
    ceiling_check.pass();
}

// Also raises an error if this transaction may not draw.
static void find_ceiling(const CallSite &site)
{
    // A transaction that began before a promotion still cannot write.
    is_standby =
        (RecoveryInProgress() || TransactionStartedDuringRecovery()) && !IsParallelWorker();
    if (!is_standby)
        site.require_may_draw();
    else if (!snowflake_settings().standby_ids)
        report_no_standby_ids(site.command());
    require_server_settings();
    if (is_standby)
        return;

    // Our own functions are in the same schema as the ceiling's sequence. Using their schema spares
    // a new connection a read of pg_extension.
    const Oid schema =
        site.via == Via::own_function ? get_func_namespace(site.function) : install_schema();
    ceiling_lock = {extension_relation(schema, ceiling_sequence_name)};
}

static void set_coverage(const Coverage &read)
{
    coverage = read;
    ceiling_check.watch(coverage.page);
    forget_last_draws();
}

static void renew_grant(LocalCounter &counter, UnixTime tick_start)
{
    counter.drawn_at.reset();
    const WorkerGrant grant = is_standby ? standby_grant(counter.layout, tick_start)
                                         : worker_grant(counter.layout, tick_start);
    if (!is_standby && unlikely(may_share_worker_id()))
        require_own_worker_id(counter.layout, grant);
    counter.grant = grant;
}

// Takes the IDs that follow this backend's last ones, if neither the clock nor the shared counter
// has moved since. Their tick has then passed every limit already, and limits cover whole ticks.
static bool continue_last_draw(LocalCounter &counter)
{
    counter.chunk.count = 0;
    const int64 count = std::min(counter.plan_chunk(), counter.rest_of_tick.count);
    const int64 last = counter.last_counted + count * counter.rest_of_tick.step;
    if (count == 0 || counter.drawn_at != wall_time() ||
        !counter.slot->counter.extend(counter.last_counted, last) || !counter.grant.is_current() ||
        (!is_standby && server_ceiling->rewinds() != coverage.rewinds))
        return false;
    counter.last_counted = last;
    counter.fill_chunk(count);
    return true;
}

// Takes a chunk from the shared counter, which is exactly `block` IDs if that is more than 1.
static void take_chunk(LocalCounter &counter, int64 block)
{
    counter.chunk.count = 0;
    counter.drawn_at.reset();

    for (bool has_waited = false;;) {
        if (unlikely(!counter.grant.is_current()))
            renew_grant(counter);
        const DrawRequest request = make_request(counter, read_bounds(), block);
        const Draw draw = counter.slot->counter.take(counter.layout, request, system_clock);

        // The worker id must still be the server's now that the IDs are taken.
        if (unlikely(is_overtaken(*counter.slot, draw)) || unlikely(!counter.grant.is_current()))
            continue;
        const Regression regression = explain_regression(request, draw);
        watch_clock(*counter.slot, counter.layout, draw, regression);

        switch (draw.status) {
        case Draw::Status::granted: {
            Assert(draw.tick_start <= coverage.durable && draw.tick_start <= counter.grant.limit);
            Assert(draw.ids.count > 0 &&
                   counter.layout.decode(draw.ids.next).worker == request.worker);
            // If extend_limits() had to wait, these IDs now lag the clock, so draw again. It may
            // also have met a rewind, or a change of worker id.
            const uint32 rewinds = coverage.rewinds;
            const int64 worker = counter.grant.worker;
            const bool has_new_limits = extend_limits(counter, draw);
            if ((has_new_limits && std::chrono::abs(wall_time() - draw.now) > chunk_lifetime) ||
                unlikely(counter.grant.worker != worker || !counter.grant.is_current()) ||
                (!is_standby && unlikely(server_ceiling->rewinds() != rewinds)))
                break;
            counter.keep(draw);
            if (!has_new_limits)
                counter.drawn_at = draw.now;
            return;
        }
        case Draw::Status::beyond_limit:
            extend_limits(counter, draw);
            break;
        case Draw::Status::clock_behind:
            if (snowflake_settings().on_clock_regression == regression_error)
                report_regression(regression);
            [[fallthrough]];
        case Draw::Status::wait:
            if (!std::exchange(has_waited, true))
                ++counter.slot->waits;
            sleep_on_latch(
                std::min(draw.status == Draw::Status::wait ? draw.pause : draw.regression,
                         longest_sleep),
                WaitFor::clock);
            break;
        case Draw::Status::before_epoch:
            report_before_epoch(counter.layout);
        case Draw::Status::exhausted:
            report_exhausted(counter.layout);
        }
    }
}

// The counter serves all databases. If they took turns under different worker ids, every other turn
// would use up a tick. So a database's own id counts as the highest, and replaces that afterwards.
// Such IDs must not share a tick with those of a server's id, which the counter has in full.
static int64 counted_worker(const LocalCounter &counter)
{
    if (likely(!counter.grant.is_of_database))
        return counter.grant.worker;
    if (CounterSlot &slot = *counter.slot; unlikely(slot.shared_under != counter.grant.edition)) {
        slot.counter.end_tick(counter.layout);
        slot.shared_under = counter.grant.edition;
    }
    return counter.layout.max_worker();
}

// Also brings `coverage` up to date with a rewind.
static ServerBounds read_bounds()
{
    if (is_standby)
        return ServerBounds::unbounded();
    for (;;) {
        const ServerBounds server = server_ceiling->bounds();
        if (likely(server.rewinds == coverage.rewinds))
            return server;
        set_coverage(read_database_ceiling(ceiling_lock.relid));
    }
}

// Whether a rewind has made the draw void. This rewinds if the clock has come back from a jump.
static bool is_overtaken(CounterSlot &slot, const Draw &draw)
{
    if (is_standby)
        return false;
    if (unlikely(draw.regression > Millis{0}))
        server_ceiling->rewind(ServerCeiling::Rewind::if_clock_is_back);
    return unlikely(draw.status == Draw::Status::beyond_limit ||
                    server_ceiling->rewinds() != coverage.rewinds) &&
           server_ceiling->repeat_rewind(slot, coverage.rewinds);
}

static DrawRequest make_request(LocalCounter &counter, const ServerBounds &server, int64 block)
{
    const SnowflakeSettings &settings = snowflake_settings();
    const WorkerGrant &worker = counter.grant;
    const UnixTime inherited = std::max(coverage.floor, server.floor);

    // A leased worker id needs no failover floor, because no other server can have had that id for
    // the same ticks.
    const UnixTime worker_floor = worker.is_leased ? worker.floor : server.failover_floor;

    // Unlike a ceiling, the failover floor has no slack for the first draw to wait out.
    Uptime floor_since = std::max(coverage.floor_since, server.since);
    if (!worker.is_leased && worker_floor > inherited) {
        floor_since = server.failover_since - ceiling_max_slack;
        // A tick of a second is not waited out in full, on top of a takeover's other waits.
        if (server.has_takeover)
            floor_since -= std::min(counter.layout.unit() / 2, max_clock_skew());
    }
    return {counted_worker(counter),
            block > 1 ? block : counter.plan_chunk(),
            std::max({inherited, worker_floor, counter.slot->floor.load()}),
            std::min({coverage.durable, server.limit, worker.limit}),
            inherited - ceiling_max_lead(settings.max_drift(), server.allowed_lead),
            settings.max_drift(),
            settings.on_clock_regression == regression_continue,
            floor_since,
            block};
}

// Waits until the lease and both ceilings cover the draw's tick. If they already do, this only
// starts to extend those that are running low. Returns whether there was anything to do.
static bool extend_limits(LocalCounter &counter, const Draw &draw)
{
    const bool lease_is_low = draw.tick_start > counter.grant.renew_after;
    if (lease_is_low) {
        renew_grant(counter, draw.tick_start);
        if (draw.tick_start > counter.grant.renew_after)
            lease_hooks->request_renewal(draw.tick_start);
    }
    if (is_standby)
        return lease_is_low;

    // The server's ceiling comes first, so that a rewind finds no database's far above it.
    const bool has_waited = server_ceiling->cover(draw, counter.grant, coverage.rewinds);

    // Slack matters only to a tick that is ahead, and working it out reads a clock.
    const Millis slack =
        draw.tick_start > draw.now ? ceiling_slack(elapsed_since(coverage.floor_since)) : Millis{0};
    const bool needs_ceiling = draw.tick_start > coverage.durable ||
                               ceiling_is_low(coverage.reserved, draw.now, draw.tick_start, slack);
    if (needs_ceiling)
        set_coverage(raise_database_ceiling(ceiling_lock.relid, draw.now, draw.tick_start,
                                            coverage.rewinds));
    return has_waited || lease_is_low || needs_ceiling;
}

// Finds the cause of a regression: a clock that has gone back, or a database's ceiling that was put
// ahead of the clock.
static Regression explain_regression(const DrawRequest &request, const Draw &draw)
{
    if (likely(draw.regression == Millis{0}) || draw.now + draw.regression > request.clock_floor)
        return {draw.regression, InvalidOid};
    server_ceiling->compare_with_database(coverage.floor);
    const Oid database = server_ceiling->raised_in();
    return {database != InvalidOid ? request.floor - draw.now : draw.regression, database};
}

// What the generator says of the clock.

// True for one caller in each `interval`.
static bool is_due(std::atomic<Uptime> &next, Millis interval)
{
    Uptime due = next.load();
    const Uptime now = uptime();
    return now >= due && next.compare_exchange_strong(due, now + interval);
}

static const char *describe(const Regression &regression)
{
    const double seconds = std::chrono::duration<double>{regression.amount}.count();
    if (regression.raised_in == InvalidOid)
        return psprintf("the clock has gone back by %.3f s", seconds);
    const char *database = get_database_name(regression.raised_in);
    return psprintf("sequence snowflake_ceiling of database \"%s\" is %.3f s ahead of the clock",
                    database != nullptr ? database : psprintf("%u", regression.raised_in), seconds);
}

const char *regression_remedy(Oid raised_in)
{
    if (raised_in == InvalidOid)
        return "Correct the clock. If it is right now and was far ahead before, see "
               "snowflake_rewind().";
    // This hint mentions the clock too, because a server that has no ceiling of its own yet cannot
    // tell the two causes apart.
    return "If the clock is wrong, correct it. If not, a restored dump or a setval() has put the "
           "sequence ahead: wait for the clock to catch up.";
}

// Counts clock regressions, and warns of them and of a layout's last year.
static void watch_clock(CounterSlot &slot, const Layout &layout, const Draw &draw,
                        const Regression &regression)
{
    const bool is_behind = regression.amount > Millis{0} && regression.raised_in == InvalidOid;
    if (slot.clock_is_behind.load() != is_behind && !slot.clock_is_behind.exchange(is_behind))
        slot.regressions += is_behind ? 1 : 0;
    if (draw.status != Draw::Status::granted)
        return;

    if (regression.amount > Millis{0} &&
        is_due(slot.next_regression_warning, std::chrono::minutes{1}))
        ereport(WARNING, errmsg("%s", describe(regression)),
                errdetail("IDs of layout \"%s\" keep rising, and their time is ahead of the clock.",
                          layout_name(layout).data()),
                errhint("%s", regression_remedy(regression.raised_in)));
    if (layout.runs_out() - draw.tick_start < std::chrono::hours{365 * 24} &&
        is_due(slot.next_expiry_warning, std::chrono::hours{1}))
        ereport(WARNING,
                errmsg("layout \"%s\" runs out on %s", layout_name(layout).data(),
                       format_iso_time(layout.runs_out()).data()),
                errhint("Check the clock. If it is right, move before then to a layout that lasts "
                        "longer, and whose IDs are above the existing keys."));
}

static void report_regression(const Regression &regression)
{
    ereport(
        ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
        errmsg("%s", describe(regression)),
        errdetail("pg_snowflake.on_clock_regression is set to \"error\"."),
        errhint("%s To get IDs meanwhile, set pg_snowflake.on_clock_regression to \"continue\".",
                regression_remedy(regression.raised_in)));
}

static void report_before_epoch(const Layout &layout)
{
    ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
            errmsg("layout \"%s\" does not begin until %s", layout_name(layout).data(),
                   format_iso_time(layout.epoch()).data()),
            errhint("Check the clock, or use a layout with an earlier epoch."));
}

static void report_exhausted(const Layout &layout)
{
    ereport(ERROR, errcode(ERRCODE_SEQUENCE_GENERATOR_LIMIT_EXCEEDED),
            errmsg("layout \"%s\" ran out on %s", layout_name(layout).data(),
                   format_iso_time(layout.runs_out()).data()),
            errhint("Use a layout that lasts longer, and whose IDs cannot equal the existing keys. "
                    "If the clock was far ahead, correct it and see snowflake_rewind()."));
}

// The other ways in.

SQL_FUNCTION(sharded_id)
{
    if (const CallSite *site = fast_site(fcinfo);
        site != nullptr && likely(!PG_ARGISNULL(0)) && likely(!PG_ARGISNULL(1))) {
        const int64 shard = PG_GETARG_INT64(0);
        const Layout &layout = layout_argument(fcinfo, 1);
        if (likely(layout == site->counter->layout) && likely(shard >> layout.shard_bits == 0) &&
            take_ready_id(*site))
            PG_RETURN_INT64(last_snowflake_id |= shard);
    }
    return sharded_id_with_checks(fcinfo);
}

static Datum sharded_id_with_checks(FunctionCallInfo fcinfo)
{
    CallSite &site = generator_site(fcinfo, 2);
    const int64 shard = DatumGetInt64(required_argument(fcinfo, 0, "shard"));
    const Layout &layout = layout_argument(fcinfo, 1);
    require_shard_field(layout);
    check_field_fits(layout, "shard", layout.shard_bits, shard);
    PG_RETURN_INT64(last_snowflake_id = next_id(site, layout) | shard);
}

SQL_FUNCTION(support)
{
    return simplify_for_copy(fcinfo, "snowflake");
}

SQL_FUNCTION(sharded_support)
{
    return simplify_for_copy(fcinfo, "sharded");
}

// Raises an error unless `count` more IDs could be issued before the layout runs out.
static void check_supply(CallSite &site, const Layout &layout, int64 count)
{
    const UnixTime position =
        std::max({checked_counter(site, layout).slot->position(), wall_time(), layout.epoch()});
    const int64 later_ticks = layout.last_tick() - layout.tick_at(position);
    if (count > 0 && later_ticks < 0)
        report_exhausted(layout);
    if (count > 0 && (count - 1) >> layout.counting_bits() > later_ticks)
        ereport(ERROR, errcode(ERRCODE_SEQUENCE_GENERATOR_LIMIT_EXCEEDED),
                errmsg("layout \"%s\" does not have %lld IDs left", layout_name(layout).data(),
                       static_cast<long long>(count)));
}

SQL_FUNCTION(ids)
{
    const Layout &layout = layout_argument(fcinfo, 1);
    refuse_shard_field(layout);
    return stream_ids(
        fcinfo, 0, [&](CallSite &site, int64 count) { check_supply(site, layout, count); },
        [&](CallSite &site) {
            const bool is_ready = site.has_fast_path() && likely(layout == site.counter->layout) &&
                                  take_ready_id(site);
            return is_ready ? last_snowflake_id : next_id(site, layout);
        });
}

SQL_FUNCTION(currval)
{
    if (last_id_transaction != local_transaction_id() || last_snowflake_id < 0)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("no Snowflake ID has been generated in this transaction"),
                errhint("Call snowflake_currval() in the transaction that generated the ID, or use "
                        "INSERT ... RETURNING."));
    PG_RETURN_INT64(last_snowflake_id);
}

bool allows_increment(const Layout &layout, int64 increment)
{
    return increment == 1 ||
           (layout.sequence_shift() == 0 && increment - 1 <= layout.max_sequence() / 2);
}

// The ceilings and the lease cover whole ticks, and so cover the block already.
bool take_id_block(const Layout &layout, int64 own, int64 last)
{
    if (layout.sequence_shift() != 0 || own >> layout.sequence_bits != last >> layout.sequence_bits)
        return false;
    LocalCounter &counter = local_counter(layout);
    if (const Chunk rest = std::exchange(counter.chunk, {}); rest.step == 1 && rest.next - 1 == own)
        own += rest.count;
    if (last <= own)
        return true;

    const int64 worker = layout.decode(last).worker;
    const int64 counted = worker_grant(layout).is_of_database ? layout.max_worker() : worker;
    return counter.slot->counter.extend(layout.with_worker(own, counted),
                                        layout.with_worker(last, counted)) &&
           worker_grant(layout).worker == worker;
}

void require_usable_layout(const Layout &layout)
{
    require_server_settings();
    worker_grant(layout);
    if (wall_time() < layout.epoch())
        report_before_epoch(layout);
    if (wall_time() >= layout.runs_out())
        report_exhausted(layout);
}

void distrust_snowflake_checks()
{
    ceiling_check.reset();
    distrust_local_counters();
}

} // namespace snowflake
