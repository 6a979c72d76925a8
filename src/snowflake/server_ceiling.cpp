#include "snowflake/server_ceiling.h"

#include "core/iso_time.h"
#include "pg/files.h"
#include "sequence/takeover.h"
#include "snowflake/rewind_page.h"

namespace snowflake
{

Shared<ServerCeiling> server_ceiling{"server ceiling"};

namespace
{

// How long after a takeover draws may be held back, so that its lead can shrink to greatest_lead().
constexpr Millis longest_hold{1000};

Millis clock_offset(UnixTime now)
{
    return now.time_since_epoch() - std::chrono::floor<Millis>(uptime().time_since_epoch());
}

uint32 worker_checksum(const SnowflakeSettings &settings)
{
    const std::array<int, 4> words{settings.worker_id, settings.datacenter_id, settings.machine_id,
                                   settings.has_coordinator ? 1 : 0};
    return checksum_of({reinterpret_cast<const char *>(words.data()), sizeof words});
}

// The latest tick that any counter has issued.
UnixTime latest_position()
{
    UnixTime latest = counter_table->evicted_time();
    counter_table->for_each(
        [&](const CounterSlot &slot) { latest = std::max(latest, slot.position()); });
    return latest;
}

// A lead beyond what takeovers explain comes from a clock, and so stays a regression.
void raise_failover_floor(ServerState &state, UnixTime floor, UnixTime now, Millis lead)
{
    state.failover_floor = std::max(state.failover_floor, floor);
    state.allowed_lead = std::max(state.allowed_lead,
                                  std::min(floor - now, lead + most_takeovers * max_clock_skew()));
}

struct Inheritance {
    UnixTime floor = distant_past;
    Span way{distant_past, distant_past}; // that the writer's ticks may have gone on along
};

// What follows from a ceiling that was written before the last takeover.
Inheritance inherit(const FoundCeiling &found, UnixTime now, Millis lead)
{
    const Backlog backlog = backlog_since(found.lsn);
    const Millis skews = std::min(backlog.takeovers, most_takeovers) * max_clock_skew();
    const UnixTime at = std::min(last_takeover().at, now);
    if (!found.written_at)
        return {at + lead + skews};

    // The writer went on at most at the pace of time, in the history that we lack. What another
    // server missed at its takeover is unknown, and is taken to be no longer than the writer's
    // lead.
    const Millis missed = backlog.takeovers > 1
                              ? std::max(backlog.missed, found.ceiling - *found.written_at)
                              : backlog.missed;
    const Millis unseen = std::clamp(at - *found.written_at, Millis{0}, missed);
    return {std::max(at + skews, *found.written_at) + lead,
            {found.ceiling, found.ceiling + unseen + skews}};
}

} // namespace

Millis greatest_lead()
{
    return ordinary_lead(snowflake_settings().max_drift()) + max_clock_skew();
}

// Starting.

void ServerCeiling::lock(LWLockMode mode)
{
    if (unlikely(!is_loaded_))
        load();
    LWLockAcquire(&lock_, mode);
}

// The file need not be written here or in begin(). Every tick to come is above the ceiling, so
// cover() writes the file before any ID is issued.
void ServerCeiling::load()
{
    const int64 takeover = last_takeover().id;
    const uint32 worker = worker_checksum(snowflake_settings());
    const Millis lead = greatest_lead();
    LWLockAcquire(&lock_, LW_EXCLUSIVE);
    if (!is_loaded_) {
        const std::optional<ServerState> found = read_state_file();
        const auto [page, lsn] = read_rewind_page();
        used_ = page.used;
        logged_ = page.ceiling;
        state_ = found.value_or(ServerState{});
        is_damaged_ = !found;
        is_new_ = found && found->ceiling == distant_past;
        has_takeover_ = takeover != 0 && takeover != state_.takeover;

        // The file may be older than a rewind on the old server.
        if (has_takeover_) {
            state_.skipped = {};
            if (used_.holds(state_.ceiling, used_.rewound_to()))
                state_ = {};
        }
        state_.ceiling = std::max(state_.ceiling, used_.rewound_to());
        if (state_.worker == 0) {
            state_.worker = worker;
            if (state_.ceiling == distant_past)
                state_.own_from = to_unix_time(PgStartTime);
        }

        // An advance or a rewind may replace the page before the first draw.
        if (has_takeover_ && page.ceiling != distant_past) {
            const UnixTime now = wall_time();
            const UnixTime floor =
                used_.end_with_hops(inherit({page.ceiling, page.written_at, lsn}, now, lead).way);
            raise_failover_floor(state_, floor, now, lead);
            state_.disown_until(floor);
        }

        // The monotonic clock read at least 0 at the start, so this understates any jump since.
        clock_offset_ = to_unix_time(PgStartTime).time_since_epoch();
        loaded_at_ = uptime();
        floor_ = state_.ceiling;
        raised_in_ = state_.raised_in;
        publish();
        is_loaded_ = true;
    }
    LWLockRelease(&lock_);
}

// `lead` is greatest_lead(). load() has made sure that last_takeover() takes no lock.
UnixTime ServerCeiling::planned_failover_floor(UnixTime now, Millis lead) const
{
    if (!has_takeover_) {
        if (is_new_)
            return distant_past;
        const UnixTime start = is_damaged_ ? now : std::min(to_unix_time(PgStartTime), now);
        return used_.end_with_hops({start, start + lead});
    }

    const Takeover &takeover = last_takeover();
    const UnixTime at = std::min(takeover.at, now);
    UnixTime latest = std::max(now, at + max_clock_skew());

    // A commit from beyond the start of a used span was made under the clock that was rewound.
    const std::optional<Span> used = used_.first_after(now);
    if (!used || takeover.last_commit <= used->from)
        latest = std::max(latest, takeover.last_commit);
    return used_.end_with_hops({at - takeover.missed, latest + lead});
}

void ServerCeiling::begin()
{
    const Millis lead = greatest_lead();
    lock(LW_EXCLUSIVE);
    if (has_begun_) {
        LWLockRelease(&lock_);
        return;
    }

    const UnixTime now = wall_time();
    raise_failover_floor(state_, planned_failover_floor(now, lead), now, lead);
    failover_since_ = loaded_at_;
    if (has_takeover_) {
        const Takeover &takeover = last_takeover();
        const Millis hold = std::min(max_clock_skew(), longest_hold);
        failover_since_ = uptime() + std::clamp(takeover.at + hold - now, Millis{0}, hold);
        state_.takeover = takeover.id;
    }
    const UnixTime floor = state_.failover_floor;
    if (has_takeover_ || is_damaged_) // as a standby it may have drawn under a lease
        state_.disown_until(std::max(floor, latest_position()));
    publish();
    has_begun_ = true;
    LWLockRelease(&lock_);

    if (has_takeover_ || is_damaged_)
        ereport(LOG,
                errmsg("Snowflake IDs without a leased worker id go on after %s",
                       format_iso_time(floor).data()),
                is_damaged_ ? errdetail("File \"%s\" is damaged.", state_file_name) : 0,
                is_damaged_ ? errhint("Check the disk that holds the data directory.") : 0,
                errhidestmt(true));
}

void ServerCeiling::allow_for(const FoundCeiling &found)
{
    const Takeover &takeover = last_takeover();
    const Millis lead = greatest_lead();
    const UnixTime now = wall_time();
    const bool is_inherited = takeover.id != 0 && found.lsn <= takeover.lsn;
    if (!is_inherited && found.written_at)
        return;

    const Inheritance inherited = is_inherited ? inherit(found, now, lead) : Inheritance{};
    lock(LW_EXCLUSIVE);
    const UnixTime floor = std::max(inherited.floor, used_.end_with_hops(inherited.way));
    if (std::max(floor, found.ceiling) > state_.own_from || floor > state_.failover_floor) {
        ServerState state = state_;
        raise_failover_floor(state, floor, now, lead);
        state.disown_until(std::max(floor, found.ceiling));
        // A server that has drawn nothing learns all this again after a restart.
        if (state.ceiling != distant_past) {
            save(state);
        } else {
            state_ = state;
            publish();
        }
    }
    LWLockRelease(&lock_);
}

// Going ahead.

bool ServerCeiling::is_low(UnixTime now, UnixTime tick_start) const
{
    // Slack matters only to a tick that is ahead, and working it out reads a clock.
    const Millis slack = tick_start > now ? ceiling_slack(elapsed_since(loaded_at_)) : Millis{0};
    return ceiling_is_low(ceiling_, now, tick_start, slack);
}

// One layout can still be at the clock while another has gone far ahead.
bool ServerCeiling::is_skipped(UnixTime tick_start)
{
    if (likely(tick_start > last_skipped_.load()))
        return false;
    lock(LW_SHARED);
    const bool is_held = state_.skipped.holds(tick_start);
    LWLockRelease(&lock_);
    return is_held;
}

// A takeover's floor allows for ceiling_lead under any settings, and each start has a lead of its
// own. A standby learns of any other lead from the page.
bool ServerCeiling::is_unlogged(UnixTime now, UnixTime tick_start) const
{
    return tick_start > now + ceiling_lead && tick_start > logged_.load() &&
           (tick_start > failover_floor_.load() + ceiling_lead ||
            tick_start > now + greatest_lead());
}

bool ServerCeiling::cover(const Draw &draw, const WorkerGrant &grant, uint32 rewinds)
{
    // After the clock has gone back, the ceiling also speaks for layouts that are not drawn from.
    const UnixTime latest = std::max(draw.tick_start, ceiling_.load() - ceiling_lead);
    const bool must_log = is_unlogged(draw.now, latest);
    const bool is_needed = must_log || draw.tick_start > limit_.load() ||
                           grant.edition != edition_.load() || is_skipped(draw.tick_start);
    if (!is_needed && !is_low(draw.now, draw.tick_start))
        return false;
    const uint32 worker = worker_checksum(snowflake_settings());
    const Millis lead = greatest_lead();
    if (is_needed)
        lock(LW_EXCLUSIVE);
    else if (!LWLockConditionalAcquire(&lock_, LW_EXCLUSIVE))
        return false;

    if (rewinds == rewinds_ && pass_used_spans(draw.now, draw.tick_start) == draw.tick_start) {
        ServerState state = state_;
        if (std::exchange(state.worker, worker) != worker)
            state.disown_until(std::max(state.ceiling, draw.now + lead));
        state.disown_until(grant.floor);
        if (state.worker != state_.worker || state.own_from != state_.own_from ||
            state.skipped.holds(draw.tick_start) || is_low(draw.now, draw.tick_start))
            use(state, draw.now, draw.tick_start);
        if (must_log)
            log_ceiling(draw.now, latest);
        edition_ = grant.edition;
    }
    LWLockRelease(&lock_);
    return true;
}

UnixTime ServerCeiling::advance(UnixTime tick_start)
{
    const Millis lead = greatest_lead();
    lock(LW_EXCLUSIVE);
    const UnixTime now = wall_time();
    tick_start = pass_used_spans(now, tick_start);

    // Whoever gave that ID may have used all time up to the present. What lies ahead counts as
    // skipped, so that a mistaken advance can be rewound.
    ServerState state = state_;
    state.disown_until(std::min(tick_start, now + lead));
    use(state, now, std::max(tick_start, now));
    if (tick_start > now + ceiling_lead)
        log_ceiling(now, tick_start);
    LWLockRelease(&lock_);
    return tick_start;
}

// Raises the floor over each used span that the tick has reached. Returns the first time from
// `tick_start` on that is in none.
UnixTime ServerCeiling::pass_used_spans(UnixTime now, UnixTime tick_start)
{
    for (const Span &span : used_) {
        if (span.to <= floor_.load() || tick_start <= span.from - ceiling_max_slack)
            continue;
        if (tick_start <= span.to) {
            tick_start = span.to + Millis{1};
            allowed_lead_ = state_.allowed_lead = std::max(state_.allowed_lead, tick_start - now);
        }
        floor_ = span.to;
        publish();
    }
    return tick_start;
}

// Saves `state`, changed so that it allows for this tick and those that will soon follow.
void ServerCeiling::use(ServerState &state, UnixTime now, UnixTime tick_start)
{
    const Millis running = elapsed_since(loaded_at_);
    const UnixTime target = ceiling_target(now, tick_start, ceiling_slack(running));
    const Span used{tick_start - Millis{1}, target};
    const Millis offset = clock_offset(now);
    state.skipped.remove(used);
    state.skipped.add({{std::max(state.ceiling, state.own_from), used.from},
                       {clock_offset_, offset - clock_offset_}});
    state.ceiling = std::max(state.ceiling, target);

    if (state.ceiling <= now + ceiling_lead) {
        // The monotonic clock says when the lead has passed, since the wall clock may have jumped.
        if (running >= state.allowed_lead)
            state.allowed_lead = Millis{0};
        if (raised_to_.load() <= now)
            raised_in_ = InvalidOid;
    }
    save(state);
    clock_offset_ = offset;
}

// The ceiling must cover the tick.
void ServerCeiling::log_ceiling(UnixTime now, UnixTime tick_start)
{
    Assert(LWLockHeldByMeInMode(&lock_, LW_EXCLUSIVE) && tick_start <= state_.ceiling);
    if (tick_start <= logged_.load())
        return;
    // The page has more than used_ if a rewind has failed after writing it.
    write_rewind_page({read_rewind_page().first.used, state_.ceiling, now});
    logged_ = state_.ceiling;
}

void ServerCeiling::save(ServerState state)
{
    Assert(LWLockHeldByMeInMode(&lock_, LW_EXCLUSIVE));
    state.raised_in = raised_in_;
    write_state_file(state, has_file_);
    has_file_ = true;
    state_ = state;
    publish();
}

// Ticks stop short of a used span by a ceiling's slack, so that no later ceiling of a server that
// is ahead of its clock lies in the span, where it would be taken for a rewound one.
void ServerCeiling::publish()
{
    const std::optional<Span> used = used_.first_after(floor_);
    failover_floor_ = state_.failover_floor;
    allowed_lead_ = state_.allowed_lead;
    last_skipped_ = state_.skipped.last_time();
    ceiling_ = state_.ceiling;
    limit_ = std::min(state_.ceiling, used ? used->from - ceiling_max_slack : distant_future);
}

// Going back.

bool ServerCeiling::rewind(Rewind kind)
{
    const auto find_target = [&](UnixTime now) {
        const auto undone = state_.skipped.undone(now, clock_offset(now));
        return undone || kind == Rewind::if_clock_is_back ? undone : state_.skipped.around(now);
    };
    lock(LW_SHARED);
    const bool has_target = find_target(wall_time()).has_value();
    LWLockRelease(&lock_);
    if (!has_target)
        return false;

    const uint32 worker = worker_checksum(snowflake_settings());
    const Millis lead = greatest_lead();
    lock(LW_EXCLUSIVE);
    const UnixTime now = wall_time();
    const std::optional<Skip> target = find_target(now);
    if (!target || worker != state_.worker) {
        LWLockRelease(&lock_);
        return false;
    }

    // Once the page is written it is safe to stop at any step. Others draw on meanwhile, but only
    // up to the ceiling, which the page holds.
    const UnixTime ceiling = state_.ceiling;
    UsedSpans used = used_;
    used.rewind(state_.skipped, *target, ceiling);
    logged_ = distant_past;
    write_rewind_page({used, target->from, now});

    ServerState state = state_;
    state.ceiling = target->from;
    state.skipped.remove({target->from, distant_future});
    state.failover_floor = std::min(state.failover_floor, std::max(target->from, now + lead));
    state.allowed_lead = std::max(lead, target->from - now);
    state.raised_in = InvalidOid;
    write_state_file(state, false);

    // Nothing here can fail.
    ++rewinds_;
    state_ = state;
    used_ = used;
    floor_ = target->from;
    clock_offset_ = clock_offset(now);
    raised_in_ = InvalidOid;
    raised_to_ = distant_past;
    publish();
    counter_table->rewind(target->from, now);
    ++rewinds_;
    LWLockRelease(&lock_);

    // A standby takes the time of the last commit for the old server's clock, so leave a newer one.
    if (!IsInParallelMode())
        GetTopTransactionId();
    ereport(LOG,
            errmsg("Snowflake IDs go back from %s to %s", format_iso_time(ceiling).data(),
                   format_iso_time(std::max(target->from, now)).data()),
            kind == Rewind::if_clock_is_back
                ? errdetail("The clock had jumped ahead, and has come back.")
                : errdetail("snowflake_rewind() was called."),
            errhidestmt(true));
    return true;
}

uint32 ServerCeiling::await_rewind()
{
    lock(LW_SHARED);
    const uint32 count = rewinds_;
    LWLockRelease(&lock_);
    return count;
}

// No tick beyond the limit has been issued since the rewind, and the lock holds the limit still.
bool ServerCeiling::repeat_rewind(CounterSlot &slot, uint32 rewinds)
{
    if (likely(rewinds_ == 0))
        return false;
    lock(LW_SHARED);
    const UnixTime limit = std::max(limit_.load(), floor_.load());
    const bool is_void = rewinds != rewinds_ || slot.position() > limit;
    if (is_void)
        slot.counter.rewind(slot.layout, limit, wall_time());
    LWLockRelease(&lock_);
    return is_void;
}

// Reports.

void ServerCeiling::compare_with_database(UnixTime database_floor)
{
    // The two kinds of ceiling are raised at different moments, and so differ a little.
    if (database_floor > ceiling_.load() + ceiling_lead) {
        raise_to(raised_to_, database_floor);
        raised_in_ = MyDatabaseId;
    }
}

ServerCeiling::Report ServerCeiling::report()
{
    const Millis lead = greatest_lead();
    lock(LW_SHARED);
    const UnixTime now = wall_time();
    const UnixTime planned = has_begun_ ? distant_past : planned_failover_floor(now, lead);
    const bool is_ahead = std::max(state_.ceiling, raised_to_.load()) > now + ceiling_lead;
    const Report report{rewinds_,
                        floor_,
                        std::max(state_.failover_floor, planned),
                        state_.ceiling,
                        is_ahead ? raised_in_.load() : InvalidOid,
                        used_};
    LWLockRelease(&lock_);
    return report;
}

} // namespace snowflake
