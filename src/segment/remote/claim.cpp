// Taking values of an attached sequence, whose ranges come from remote stores.
//
// The stores' records are what keeps values unique. Even so, the sequence's own page is raised
// above every range before the range is used. That lets a detached or restored sequence go on above
// its values, and shows after a restart whether a store has gone back.

#include "segment/remote_ranges.h"

#include "pg/system_clock.h"
#include "pg/wait.h"
#include "segment/cache.h"
#include "segment/periods.h"
#include "segment/remote/attachment_table.h"
#include "segment/remote/parking.h"
#include "segment/remote/prefetch_worker.h"
#include "segment/remote/probes.h"
#include "segment/remote/store_errors.h"
#include "segment/settings.h"
#include "stores/settings.h"

extern "C" {
#include "catalog/pg_class.h"
#include "storage/lmgr.h"
}

namespace snowflake
{
namespace
{

using Prefetch = RemoteState::Prefetch;

// How long to wait for a prefetch that is under way, before making a second request.
constexpr Millis prefetch_patience{200};

// One look at the cache.
struct Attempt {
    std::optional<RangeBuffer::Claim> claim;
    uint32 generation;
    Uptime refilled_at;
    bool should_prefetch;
    bool prefetch_is_running;
    int64 max_value; // the highest value that the next range may have
};

// Confines the slot to the period of a dated serial's next number, and returns the last number of
// that period.
int64 enter_period(LockedSegment &segment, const OpenSequence &sequence)
{
    SegmentSlot &slot = segment.slot;
    segment.drop_past_periods(*sequence.periods);
    const std::optional<int64> next = slot.ranges.peek();
    const Period period = sequence.periods->after(
        sequence,
        next ? *next - 1 : std::max(highest_used(sequence, slot.seen), slot.remote.highest()));
    slot.remote.floor = std::max(slot.remote.floor, period.first - 1);
    return period.last;
}

// Records any new range on the sequence's page, and claims `count` values if the cache has them.
Attempt try_claim(const OpenSequence &sequence, SlotHint &hint, int64 count, bool count_stall)
{
    LockedSegment segment(sequence, hint);
    SegmentSlot &slot = segment.slot;
    RemoteState &remote = slot.remote;

    if (const auto highest = slot.ranges.unrecorded()) {
        const bool is_highest = *highest >= slot.seen.last_value;
        slot.seen = segment.page.write(is_highest ? *highest : slot.seen.last_value,
                                       is_highest ? last_received : slot.seen.log_count);
        slot.ranges.record(slot.seen.lsn);
    }

    int64 max_value = sequence.rules.max;
    if (sequence.periods != nullptr)
        max_value = std::min(max_value, enter_period(segment, sequence));

    // A block of values must be consecutive, so it cannot reach across another store's stripe. Runs
    // that are too short for it are skipped.
    Attempt attempt{slot.ranges.claim(count),
                    slot.generation,
                    slot.refilled_at,
                    false,
                    remote.prefetch == Prefetch::running,
                    max_value};
    while (!attempt.claim && slot.ranges.values_left() > 0) {
        slot.ranges.skip_run();
        attempt.claim = slot.ranges.claim(count);
    }

    if (!attempt.claim) {
        slot.stalls += count_stall ? 1 : 0;
        if (remote.prefetch == Prefetch::ordered)
            remote.prefetch = Prefetch::idle;
    } else if (remote.prefetch == Prefetch::idle && slot.ranges.wants_range() &&
               (!remote.all_failed || uptime() >= remote.retry_at)) {
        remote.prefetch = Prefetch::ordered;
        attempt.should_prefetch = true;
    }
    segment.release();
    return attempt;
}

// Before the first fetch, learns from the sequence's page which values have been used already.
void prime(LockedSegment &segment, const OpenSequence &sequence, const Attachment &attachment)
{
    SegmentSlot &slot = segment.slot;
    slot.seen = repark(sequence, segment.page, slot.seen);
    const int64 used = highest_used(sequence, slot.seen);
    slot.remote.floor =
        std::max({slot.remote.floor, used, std::max<int64>(sequence.rules.min, 1) - 1});
    if (slot.seen.log_count == last_received)
        slot.remote.received[attachment.stripes(0).owner_of(used)] = used;
    slot.remote.is_primed = true;
}

// Returns false if the sequence has no attachment. A foreign server that cannot be used raises no
// error here, and is described in `problems`.
bool prepare_order(const OpenSequence &sequence, SlotHint &hint, FetchOrder &order,
                   ServerProblems &problems)
{
    if (!load_attachment(sequence.relid(), order.attachment, problems))
        return false;

    LockedSegment segment(sequence, hint);
    if (!segment.slot.remote.is_primed)
        prime(segment, sequence, order.attachment);
    order.aim_at(sequence.relid(), hint.index);
    order.generation = segment.slot.generation;
    segment.release();

    order.least = 1;
    order.max_size = segment_settings.max_range;
    if (sequence.periods != nullptr)
        order.add_mark(FetchOrder::dated);
    return true;
}

ServerProblems require_order(const OpenSequence &sequence, SlotHint &hint, int64 count,
                             FetchOrder &order)
{
    ServerProblems problems{};
    if (!prepare_order(sequence, hint, order, problems))
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("sequence \"%s\" is set up for remote ranges, but is not attached",
                       sequence.name()),
                errdetail("A dump of the schema alone leaves a sequence like this."),
                errhint("Call segment_attach(), or segment_detach() to draw values locally."));

    const Attachment &attachment = order.attachment;
    if (attachment.store_count > 1 && count > attachment.stripe)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("cannot reserve %lld values of sequence \"%s\" at once",
                       static_cast<long long>(count), sequence.name()),
                errdetail("A block must lie within one stripe of %lld values.",
                          static_cast<long long>(attachment.stripe)));
    order.least = count;
    return problems;
}

// Returns whether a fetch for a dated serial failed because the stores have nothing left of its
// period, or because another server has begun a later period. If so, the slot's floor is raised,
// and the next try_claim() reports the used-up period or moves to the later one.
bool leave_period(const OpenSequence &sequence, const FetchOrder &order,
                  const FetchFailure &failure)
{
    if (order.max_value == sequence.rules.max ||
        (failure.status != RangeStatus::exhausted && failure.reached <= order.max_value))
        return false;
    if (SegmentSlot *slot = order.lock_slot()) {
        slot->remote.floor = std::max({slot->remote.floor, order.max_value, failure.reached});
        slot->header.unlock();
    }
    return true;
}

// Fetches one range, or raises an error. A fetch that is cut short is handed over to the prefetch
// worker, so a store that is too distant for the statement's timeout still fills the cache. The
// worker is also told of stores that are down, so that it probes them.
void fetch(const OpenSequence &sequence, const FetchOrder &order, const ServerProblems &problems,
           Uptime began, Uptime refilled_at)
{
    LatchDeadline deadline(store_settings.draw_timeout() -
                           elapsed_since(std::max(began, refilled_at)));
    deadline.add_time_in_queue(elapsed_since(began));
    const FetchFailure failure = fetch_into_slot(order, sequence.relid(), deadline);
    if (deadline.is_interrupted() || deadline.remaining() == Millis{0} ||
        has_store_that_is_down(order.attachment)) {
        FetchOrder rest = order;
        rest.add_mark(FetchOrder::handed_over);
        prefetch_queue->submit(rest);
    }
    deadline.rethrow();
    if (leave_period(sequence, order, failure))
        return;

    for (const ServerProblem &problem : problems)
        problem.report(failure.status == RangeStatus::unreachable ? ERROR : LOG);
    if (failure.status != RangeStatus::ok)
        ereport(ERROR, errcode(sqlstate_for(failure.status)),
                errmsg("could not fetch a range for sequence \"%s\"", sequence.name()),
                errdetail("%s", failure.details), errhint("%s", failure.hint));
    probe_overdue_stores(order.attachment);
}

void prefetch(const OpenSequence &sequence, SlotHint &hint, int64 max_value)
{
    FetchOrder order;
    ServerProblems problems{};
    if (!prepare_order(sequence, hint, order, problems))
        return;
    for (const ServerProblem &problem : problems)
        problem.report(LOG);
    order.max_value = max_value;
    prefetch_queue->submit(order);
}

// Only one backend goes to the stores for a sequence. The others queue on a heavyweight lock, which
// can be cancelled and which the deadlock detector sees. The time spent in that queue counts
// against their own deadline. But the deadline starts again whenever a range arrives, so that a
// backend does not fail only because the queue is long.
Attempt fetch_and_claim(const OpenSequence &sequence, SlotHint &hint, int64 count)
{
    const Uptime began = uptime();
    FetchOrder order;
    ServerProblems problems = require_order(sequence, hint, count, order);
    LockDatabaseObject(RelationRelationId, sequence.relid(), 0, ExclusiveLock);

    Attempt attempt = try_claim(sequence, hint, count, false);
    for (; !attempt.claim; attempt = try_claim(sequence, hint, count, false)) {
        if (attempt.prefetch_is_running && elapsed_since(began) < prefetch_patience) {
            sleep_on_latch(Millis{1}, WaitFor::store);
            continue;
        }
        if (attempt.generation != order.generation || hint.index != order.index())
            problems = require_order(sequence, hint, count, order);
        order.max_value = attempt.max_value;
        fetch(sequence, order, problems, began, attempt.refilled_at);
    }
    UnlockDatabaseObject(RelationRelationId, sequence.relid(), 0, ExclusiveLock);
    return attempt;
}

} // namespace

RangeBuffer::Claim claim_remote(const OpenSequence &sequence, SlotHint &hint, int64 count)
{
    Assert(sequence.is_parked());
    // An impossible block is refused before the search for one skips any values.
    if (count > 1) {
        FetchOrder order;
        require_order(sequence, hint, count, order);
    }

    Attempt attempt = try_claim(sequence, hint, count, true);
    if (!attempt.claim)
        attempt = fetch_and_claim(sequence, hint, count);
    if (attempt.should_prefetch)
        prefetch(sequence, hint, attempt.max_value);
    return *attempt.claim;
}

} // namespace snowflake
