#include "segment/remote/claim.h"

#include "pg/catalog.h"
#include "pg/clock.h"
#include "pg/wait.h"
#include "segment/remote/attachment.h"
#include "segment/remote/connections.h"
#include "segment/remote/prefetch.h"
#include "sequence/open_sequence.h"
#include "stores/access.h"
#include "stores/health.h"

namespace snowflake
{
namespace
{

using Prefetch = RemoteState::Prefetch;

// How long to wait for a prefetch that is under way, before making a second request.
constexpr Millis prefetch_patience{200};

// One look at the cache.
struct Attempt {
    std::optional<CacheClaim> claim;
    uint32 generation;
    Uptime refilled_at;
    bool should_prefetch;
    bool prefetch_is_running;
    int64 max_value; // the highest value that the next range may have
};

// Confines the slot to the period of a dated serial's next number, and returns the last number of
// that period.
int64 enter_period(LockedSlot &locked, const CacheRequest &request)
{
    const OpenSequence &sequence = request.sequence;
    CacheSlot &slot = locked.slot;
    locked.drop_past_periods(*request.periods);
    const std::optional<int64> next = slot.ranges.peek();
    const Period period = request.periods->after(
        sequence,
        next ? *next - 1 : std::max(highest_used(sequence, slot.seen), slot.remote.highest()));
    slot.remote.floor = std::max(slot.remote.floor, period.first - 1);
    return period.last;
}

// Records any new range on the sequence's page, and claims the values if the cache has them. The
// page's log count says what its value is; see sequence/open_sequence.h.
Attempt try_claim(const CacheRequest &request, bool count_stall)
{
    LockedSlot locked(request);
    CacheSlot &slot = locked.slot;
    RemoteState &remote = slot.remote;

    if (const auto highest = slot.ranges.unrecorded()) {
        const bool is_highest = *highest >= slot.seen.last_value;
        const int64 meaning = remote.has_gap ? last_received_after_gap : last_received;
        slot.seen = locked.page.write(is_highest ? *highest : slot.seen.last_value,
                                      is_highest ? meaning : slot.seen.log_count);
        slot.ranges.record(slot.seen.lsn);
    }

    int64 max_value = request.sequence.rules.max;
    if (request.periods != nullptr)
        max_value = std::min(max_value, enter_period(locked, request));

    // A block of values must be consecutive, so it cannot reach across another store's stripe. Runs
    // that are too short for it are skipped.
    Attempt attempt{locked.claim(request.count),          slot.generation, slot.refilled_at, false,
                    remote.prefetch == Prefetch::running, max_value};
    while (!attempt.claim && slot.ranges.values_left() > 0) {
        slot.ranges.skip_run();
        attempt.claim = locked.claim(request.count);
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
    locked.release();
    return attempt;
}

// Before the first fetch, learns from the sequence's page which values have been used already.
void prime(LockedSlot &locked, const OpenSequence &sequence, const Attachment &attachment)
{
    CacheSlot &slot = locked.slot;
    slot.seen = repark(sequence, locked.page, slot.seen);
    const int64 used = highest_used(sequence, slot.seen);
    slot.remote.floor =
        std::max({slot.remote.floor, used, std::max<int64>(sequence.rules.min, 1) - 1});
    slot.remote.has_gap = slot.seen.log_count == last_received_after_gap;
    if (slot.seen.log_count == last_received || slot.remote.has_gap)
        slot.remote.received[attachment.stripes(0).owner_of(used)] = used;
    slot.remote.is_on_track =
        slot.seen.log_count != set_by_user && slot.seen.log_count != first_unused;
    slot.remote.is_primed = true;
}

// Returns false if the sequence has no attachment. A foreign server that cannot be used raises no
// error here, and is described in `problems`.
bool prepare_order(const CacheRequest &request, FetchOrder &order, ServerProblems &problems)
{
    if (!load_attachment(request.sequence.relid(), order.attachment, problems))
        return false;

    LockedSlot locked(request);
    if (!locked.slot.remote.is_primed)
        prime(locked, request.sequence, order.attachment);
    order.slot_index = request.slot_index;
    order.generation = locked.slot.generation;
    locked.release();

    order.least = 1;
    order.max_size = segment_settings.max_range;
    order.is_dated = request.periods != nullptr;
    order.is_handed_over = false;
    return true;
}

ServerProblems require_order(const CacheRequest &request, FetchOrder &order)
{
    const OpenSequence &sequence = request.sequence;
    const int64 count = request.count;
    ServerProblems problems{};
    if (!prepare_order(request, order, problems))
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("sequence \"%s\" is set up for remote ranges, but is not attached",
                       sequence.name()),
                errdetail("A dump of the schema alone leaves a sequence like this."),
                errhint("Call segment_attach(), or segment_detach() to make the sequence local."));

    const Attachment &attachment = order.attachment;
    if (attachment.store_count > 1 && count > attachment.stripe)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("cannot reserve %lld values of sequence \"%s\" at once",
                       static_cast<long long>(count), sequence.name()),
                errdetail("A block must lie within one stripe of %lld values.",
                          static_cast<long long>(attachment.stripe)),
                errhint("Reserve several smaller blocks."));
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
    if (CacheSlot *slot = order.lock_slot()) {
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
        rest.is_handed_over = true;
        submit_prefetch(rest);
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

void prefetch(const CacheRequest &request, int64 max_value)
{
    FetchOrder order;
    ServerProblems problems{};
    if (!prepare_order(request, order, problems))
        return;
    for (const ServerProblem &problem : problems)
        problem.report(LOG);
    order.max_value = max_value;
    submit_prefetch(order);
}

// Only one backend goes to the stores for a sequence. The others queue on a heavyweight lock, which
// can be cancelled and which the deadlock detector sees. The time spent in that queue counts
// against their own deadline. But the deadline starts again whenever a range arrives, so that a
// backend does not fail only because the queue is long.
Attempt fetch_and_claim(const CacheRequest &request)
{
    const OpenSequence &sequence = request.sequence;
    const Uptime began = uptime();
    FetchOrder order;
    ServerProblems problems = require_order(request, order);
    LockDatabaseObject(RelationRelationId, sequence.relid(), 0, ExclusiveLock);

    Attempt attempt = try_claim(request, false);
    for (; !attempt.claim; attempt = try_claim(request, false)) {
        if (attempt.prefetch_is_running && elapsed_since(began) < prefetch_patience) {
            sleep_on_latch(Millis{1}, WaitFor::store);
            continue;
        }
        if (attempt.generation != order.generation || request.slot_index != order.slot_index)
            problems = require_order(request, order);
        order.max_value = attempt.max_value;
        fetch(sequence, order, problems, began, attempt.refilled_at);
    }
    UnlockDatabaseObject(RelationRelationId, sequence.relid(), 0, ExclusiveLock);
    return attempt;
}

void add_stores_of(Oid relid, const RemoteState &remote, FunctionCallInfo fcinfo)
{
    Attachment attachment;
    ServerProblems problems{};
    if (!load_attachment(relid, attachment, problems))
        return;

    for (int index = 0; index < attachment.store_count; ++index) {
        const ServerProblem &problem = problems[index];
        StoreReport report{};
        if (problem)
            strlcpy(report.error, problem.message, sizeof report.error);
        else
            report = health_table->report(attachment.stores[index].id());

        Row row;
        row.add(ObjectIdGetDatum(relid)).add(Int32GetDatum(index));
        report.add_to(row, problem || remote.lacks_record(index));
        row.append_to_table(fcinfo);
    }
}

} // namespace

CacheClaim claim_remote(const CacheRequest &request)
{
    Assert(request.sequence.is_parked());
    // An impossible block is refused before the search for one skips any values.
    if (request.count > 1) {
        FetchOrder order;
        require_order(request, order);
    }

    Attempt attempt = try_claim(request, true);
    if (!attempt.claim)
        attempt = fetch_and_claim(request);
    if (attempt.should_prefetch)
        prefetch(request, attempt.max_value);
    return *attempt.claim;
}

// The stores' columns of the view segment_status.
SQL_FUNCTION(segment_stores)
{
    begin_table(fcinfo);
    if (!may_call_own_function("segment_status_rows"))
        return 0;

    for (int index = 0; index < sequence_cache->capacity(); ++index) {
        const auto [key, slot] = sequence_cache->lock_at(index, LW_SHARED);
        const RemoteState remote = slot.remote;
        slot.header.unlock();
        if (database_of(key) == MyDatabaseId && remote.is_primed)
            add_stores_of(static_cast<Oid>(key), remote, fcinfo);
    }
    return 0;
}

} // namespace snowflake
