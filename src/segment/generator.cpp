// The way of a segment sequence's value, from the SQL function down to the WAL record.
//
// A backend keeps a slice of the range in the shared cache (see core/range.h), and claims each
// value from it with one atomic operation. Each statement first checks that the sequence is as it
// was. If it has changed, or the slice is used up, the backend locks the cache's slot and gets a
// new slice. Under that lock it may reserve the next range, which only writes a WAL record. Each
// caller waits for that record by itself, afterwards.
//
// A backend claims one value at a time, and so leaves no gaps, until it finds that another is
// drawing at the same moment. Then it takes growing chunks, so that the backends do not fight over
// the cursor's cache line.

#include "segment/generator.h"

#include "segment/cache.h"
#include "segment/keys_ahead.h"
#include "segment/margin.h"
#include "sequence/cluster.h"
#include "sequence/durability.h"
#include "sequence/old_files.h"
#include "sequence/standbys.h"

namespace snowflake
{

// Not inlined, so that the fast path needs no stack frame.
static pg_noinline Datum nextval_with_checks(FunctionCallInfo fcinfo);
static bool take_chunk(SegmentCursor &cursor);
static bool take_from_old_slice(SegmentCursor &cursor);
static void take_new_slice(CallSite &site, SessionSequence &session, const Periods *periods);
static OpenSequence open_to_draw(const CallSite &site, Oid relid, const Periods *periods = nullptr);
static void confine_to_node(OpenSequence &sequence);
static CacheClaim claim_cached(const CacheRequest &request, SegmentCursor &cursor);
static CacheClaim claim_local(const CacheRequest &request, SegmentCursor &cursor);
static void reserve_range(LockedSlot &locked, const Range &rest, int64 at_least);
static int64 claim_uncached(const CacheRequest &request, void (*await)(XLogRecPtr));
static void cover_rollback(const CacheRequest &request, SegmentCursor &cursor, int64 first,
                           int64 last);
static Range rest_of_page(const CacheRequest &request, const SequenceState &state,
                          std::optional<int64> next_cached);

SQL_FUNCTION(segment_nextval)
{
    if (const CallSite *site = fast_site(fcinfo); site != nullptr && likely(!PG_ARGISNULL(0))) {
        SessionSequence &sequence = *site->sequence;
        if (likely(sequence.relid() == PG_GETARG_OID(0)) && take_ready_value(sequence.segment))
            PG_RETURN_INT64(sequence.segment.last_value);
    }
    return nextval_with_checks(fcinfo);
}

static Datum nextval_with_checks(FunctionCallInfo fcinfo)
{
    CallSite &site = generator_site(fcinfo, 1);
    PG_RETURN_INT64(next_value(site, SessionSequence::of(sequence_argument(fcinfo))));
}

int64 next_value(CallSite &site, SessionSequence &sequence, const Periods *periods)
{
    SegmentCursor &cursor = sequence.segment;
    site.close_fast_path();
    site.sequence = &sequence;
    if (const auto dating = periods != nullptr
                                ? std::pair{periods->current().first, periods->mark()}
                                : std::pair<int64, int64>{};
        unlikely(std::exchange(cursor.dating, dating) != dating))
        cursor.check.reset();

    const bool is_checked = cursor.check.holds(site);
    if (!is_checked || !(take_ready_value(cursor) || take_chunk(cursor))) {
        // What an earlier statement has left of its chunk is dropped, since other backends may have
        // drawn greater values meanwhile.
        cursor.chunk = {};
        if (!is_checked)
            cursor.contended = 0;
        if (cursor.check.begin(site, sequence.lock) != SequenceCheck::unchanged ||
            !take_from_old_slice(cursor))
            take_new_slice(site, sequence, periods);
        cursor.transaction = local_transaction_id();
    }
    site.open_fast_path(cursor.check.stamp());
    return cursor.last_value;
}

// Call it after take_ready_value() has failed. If the slice still has values, the cause was another
// backend's claim.
static bool take_chunk(SegmentCursor &cursor)
{
    cursor.chunk = cursor.slice.claim(chunk_size(cursor.contended));
    cursor.contended += cursor.chunk.count;
    if (cursor.chunk.count == 0)
        return false;
    cursor.last_value = cursor.chunk.pop();
    return true;
}

// This caller, or today's settings, may ask more of the slice's record than was asked before.
static bool take_from_old_slice(SegmentCursor &cursor)
{
    if (!known_durable(cursor.lsn) || (cursor.is_local && !standbys->minimum_has(cursor.lsn)))
        return false;
    const std::optional<uint64_t> position = cursor.slice.claim_next();
    if (!position)
        return false;

    cursor.slot->note_use();
    cursor.position = *position + 1;
    cursor.last_value = cursor.slice.value_at(*position);
    cursor.check.pass();
    return true;
}

// The check never passes for a sequence that is not cacheable, so every call comes back here.
static void take_new_slice(CallSite &site, SessionSequence &session, const Periods *periods)
{
    SegmentCursor &cursor = session.segment;
    const OpenSequence sequence = open_to_draw(site, session.relid(), periods);
    const CacheRequest request{sequence, periods, 1, cursor.slot_index};
    catch_up_with_keys(request);
    skip_after_takeover(request, cursor);

    if (sequence.is_cacheable()) {
        const auto [values, slot, page] = claim_cached(request, cursor);
        cursor.slice = values.slice;
        // An attached sequence's range may reach past the end of the period, if segment_nextval()
        // fetched it.
        if (periods != nullptr)
            cursor.slice.shorten(periods->after(sequence, values.first - 1).last - values.first +
                                 1);
        cursor.position = cursor.slice.begin + 1;
        cursor.last_value = values.first;
        cursor.lsn = values.lsn;
        cursor.is_local = !sequence.is_parked();
        cursor.slot = slot;
        cursor.check.watch(page);
        cursor.check.pass();
    } else {
        if (session.binding().kind == Binding::snowflake)
            refuse_snowflake_sequence(session.relid());
        // Native nextval() cannot draw a dated serial, and refuses a parallel query's leader.
        cursor.last_value = periods == nullptr && !IsInParallelMode()
                                ? nextval_internal(session.relid(), false)
                                : claim_uncached(request, await_durable_at_commit);
    }
    if (unlikely(sequence.has_new_file()))
        cover_rollback(request, cursor, cursor.last_value,
                       sequence.is_parked() ? cursor.slice.value_at(cursor.slice.end - 1)
                                            : cursor.last_value);
    sequence.close();
}

static OpenSequence open_to_draw(const CallSite &site, Oid relid, const Periods *periods)
{
    require_server_settings();
    OpenSequence sequence = OpenSequence::open(relid);
    if (periods != nullptr)
        periods->admit(sequence);
    else if (site.via != Via::identity)
        sequence.require_privilege(ACL_USAGE | ACL_UPDATE);
    // As for nextval(), a read-only transaction may draw from a temporary sequence.
    if (!sequence.relation->rd_islocaltemp || IsParallelWorker())
        site.require_may_draw();
    if (unlikely(cluster_hooks != nullptr))
        confine_to_node(sequence);
    return sequence;
}

// A cluster gives each worker's copy of a sequence limits of its own. But an extension makes its
// sequences itself, alike on every node. Those get the limits here, for as long as they are open.
static void confine_to_node(OpenSequence &sequence)
{
    const int node = cluster_hooks->node_number().value_or(0);
    const NodeValues own(node);
    SequenceRules &rules = sequence.rules;
    if (node == 0 || sequence.is_parked() || (rules.min >= own.min && rules.max <= own.max + 1) ||
        !OidIsValid(getExtensionOfObject(RelationRelationId, sequence.relid())))
        return;
    if (rules.increment < 0 || sequence.cycles || rules.min > own.min || rules.max < own.min)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("sequence \"%s\" cannot count in this node's range", sequence.name()),
                errdetail("Every node has the sequence, and this one's values begin at %lld.",
                          static_cast<long long>(own.min)),
                errhint("Connect to the coordinator."));

    sequence.start = rules.min = own.min;
    rules.max = std::min(rules.max, own.max);
    SequencePage page(sequence.relation);
    const SequenceState state = page.lock_to_write();
    if (state.last_value < (state.is_called ? own.min - 1 : own.min))
        page.write(own.min - 1);
    page.release();
}

// Returns once the record that covers the values is durable.
static CacheClaim claim_cached(const CacheRequest &request, SegmentCursor &cursor)
{
    if (!request.sequence.is_parked())
        return claim_local(request, cursor);
    const CacheClaim claim = remote_claim_hook(request);
    Assert(claim.values.lsn != InvalidXLogRecPtr);
    await_durable(claim.values.lsn);
    return claim;
}

static CacheClaim claim_local(const CacheRequest &request, SegmentCursor &cursor)
{
    StandbyCheck standby_check(request);

    // Other backends go on claiming from their slices without the lock, so a claim can fail. The
    // loop ends because they can claim only up to the ends of those slices.
    for (;;) {
        LockedSlot locked(request);
        CacheSlot &slot = locked.slot;
        if (request.periods != nullptr)
            locked.drop_past_periods(*request.periods);

        const int64 cached = slot.ranges.values_left();
        const Range rest = rest_of_page(request, slot.seen, slot.ranges.peek());
        if (request.count - cached > rest.count) {
            locked.release();
            request.sequence.report_too_few(request.count, cached + rest.count);
        }

        const bool must_reserve =
            cached < request.count || (rest.count > 0 && slot.ranges.wants_range());
        if (!standby_check.begin(slot, must_reserve)) {
            locked.release();
            standby_check.look_up_limit(cursor);
            continue;
        }
        if (must_reserve) {
            slot.stalls += cached < request.count ? 1 : 0;
            reserve_range(locked, rest, request.count - cached);
            standby_check.note_reservation(slot);
        }

        std::optional<CacheClaim> claim = locked.claim(request.count);
        const XLogRecPtr outrun =
            claim ? standby_check.confine(slot, claim->values) : InvalidXLogRecPtr;
        locked.release();
        if (claim) {
            await_durable(claim->values.lsn);
            standbys->await(claim->values.lsn, outrun, request.sequence.relid());
            return *claim;
        }
    }
}

static void reserve_range(LockedSlot &locked, const Range &rest, int64 at_least)
{
    CacheSlot &slot = locked.slot;
    slot.range_size = static_cast<int32>(next_range_size(
        slot.range_size, elapsed_since(slot.refilled_at), segment_settings.max_range));
    slot.refilled_at = uptime();
    ++slot.refills;

    const Range range{rest.first, rest.step,
                      std::max(share_of(rest.count, slot.range_size), at_least)};
    Assert(range.count > 0 && range.count <= rest.count);
    slot.seen = locked.page.write(range.last());

    // A local range continues the last one unless that is used up, so the buffer cannot be full.
    [[maybe_unused]] const bool is_appended = slot.ranges.append(range, slot.seen.lsn);
    Assert(is_appended);
}

// Takes the values straight from the page, and returns the first.
static int64 claim_uncached(const CacheRequest &request, void (*await)(XLogRecPtr))
{
    const OpenSequence &sequence = request.sequence;
    const SequenceRules &rules = sequence.rules;
    SequencePage page(sequence.relation);
    SequenceState state = request.lock(page);
    if (sequence.cycles && rules.values_left(state.last_value, state.is_called) < request.count) {
        state.last_value = rules.increment > 0 ? rules.min : rules.max;
        state.is_called = false;
    }
    const Range rest = rest_of_page(request, state, std::nullopt);
    if (rest.count < request.count) {
        page.release();
        sequence.report_too_few(request.count, rest.count);
    }

    state = page.write(Range{rest.first, rest.step, request.count}.last());
    page.release();
    if (RelationNeedsWAL(sequence.relation))
        await(state.lsn);
    return rest.first;
}

// If this transaction has altered the sequence, a rollback or a failover brings an old file back.
static void cover_rollback(const CacheRequest &request, SegmentCursor &cursor, int64 first,
                           int64 last)
{
    const OpenSequence &sequence = request.sequence;
    const Raised raised = raise_old_files(
        sequence, first, last,
        request.periods != nullptr ? std::optional{request.periods->after(sequence, first - 1).last}
                                   : std::nullopt);
    if (raised.lsn != InvalidXLogRecPtr && !sequence.is_parked())
        StandbyCheck(request).await_old_files(cursor, first, raised);
}

// The values that a draw may still take from the page. For a dated serial, they are those of the
// period that its next number is in.
static Range rest_of_page(const CacheRequest &request, const SequenceState &state,
                          std::optional<int64> next_cached)
{
    const OpenSequence &sequence = request.sequence;
    const SequenceRules &rules = sequence.rules;
    if (request.periods == nullptr)
        return {rules.after(state.last_value, state.is_called ? 1 : 0), rules.increment,
                rules.values_left(state.last_value, state.is_called)};

    const int64 used = highest_used(sequence, state);
    const Period period = request.periods->after(sequence, next_cached ? *next_cached - 1 : used);
    const int64 above = std::max(used, period.first - 1);
    return {rules.after(above, 1), 1, std::max<int64>(std::min(period.last, rules.max) - above, 0)};
}

// The other ways in.

SQL_FUNCTION(segment_support)
{
    return simplify_for_copy(fcinfo, "segment");
}

// At most how many values the sequence can still give.
static int64 values_left(const CacheRequest &request)
{
    const OpenSequence &sequence = request.sequence;
    if (sequence.cycles)
        return INT64_MAX;
    if (!sequence.is_cacheable())
        return rest_of_page(request, read_sequence(sequence.relation), std::nullopt).count;

    LockedSlot locked(request);
    const CacheSlot &slot = locked.slot;
    const int64 cached = slot.ranges.values_left();
    // A parked sequence counts by 1 whatever its increment says, and its last_value may be unused.
    const int64 left = sequence.is_parked()
                           ? sequence.rules.max - std::max<int64>(slot.seen.last_value - 1, 0)
                           : rest_of_page(request, slot.seen, std::nullopt).count;
    locked.release();
    return std::min(left, INT64_MAX - cached) + cached;
}

SQL_FUNCTION(segment_ids)
{
    const Oid relid = sequence_argument(fcinfo);
    return stream_ids(
        fcinfo, 1,
        [&](CallSite &site, int64 count) {
            const OpenSequence sequence = open_to_draw(site, relid);
            int &slot_index = SessionSequence::of(relid).segment.slot_index;
            if (const int64 left = values_left({sequence, nullptr, count, slot_index});
                left < count)
                sequence.report_too_few(count, left);
            sequence.close();
        },
        [&](CallSite &site) {
            const bool is_ready = site.has_fast_path() && likely(site.sequence->relid() == relid) &&
                                  take_ready_value(site.sequence->segment);
            return is_ready ? site.sequence->segment.last_value
                            : next_value(site, SessionSequence::of(relid));
        });
}

static Range reserve_block(const CallSite &site, Oid relid, int64 count)
{
    if (count > segment_settings.max_range)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("cannot reserve %lld values at once", static_cast<long long>(count)),
                errdetail("pg_snowflake.segment_max_range is %d.", segment_settings.max_range),
                errhint("Reserve several smaller blocks."));

    // Drop this backend's chunk. Its values lie below the block, and must not be returned after it.
    SegmentCursor &cursor = SessionSequence::of(relid).segment;
    cursor.check.reset();
    const OpenSequence sequence = open_to_draw(site, relid);
    const CacheRequest request{sequence, nullptr, count, cursor.slot_index};
    catch_up_with_keys(request);
    skip_after_takeover(request, cursor);
    const Range block{sequence.is_cacheable() ? claim_cached(request, cursor).values.first
                                              : claim_uncached(request, await_durable),
                      sequence.is_parked() ? 1 : sequence.rules.increment, count};
    cover_rollback(request, cursor, block.first, block.last());
    sequence.close();
    cursor.last_value = block.last();
    cursor.transaction = local_transaction_id();
    return block;
}

SQL_FUNCTION(segment_reserve)
{
    const Oid relid = sequence_argument(fcinfo);
    const int64 count = count_argument(fcinfo, 1, 1);
    const Range block = reserve_block({fcinfo->flinfo->fn_oid, Via::own_function}, relid, count);
    return Row{}.add_bigint(block.first).add_bigint(block.last()).to_datum(fcinfo);
}

bool take_cached_block(const OpenSequence &sequence, SegmentCursor &cursor, int64 own, int64 last)
{
    cursor.check.reset();
    if (const Chunk rest = std::exchange(cursor.chunk, {}); rest.count > 0 && rest.next - 1 == own)
        own += rest.count;
    if (last <= own)
        return true;

    const CacheRequest request{sequence, nullptr, last - own, cursor.slot_index};
    LockedSlot locked(request);
    const std::optional<CacheClaim> claim =
        locked.slot.ranges.peek() == own + 1 ? locked.claim(request.count) : std::nullopt;
    locked.release();

    // Others claim without the lock. And no range may be used before the page records it.
    if (!claim || claim->values.first != own + 1 || claim->values.lsn == InvalidXLogRecPtr)
        return false;
    await_durable(claim->values.lsn);
    cover_rollback(request, cursor, own + 1, last);
    return true;
}

static int64 last_value_in_transaction(Oid relid)
{
    const OpenSequence sequence = OpenSequence::open(relid);
    sequence.require_privilege(ACL_USAGE | ACL_SELECT);
    const SegmentCursor &cursor = SessionSequence::of(sequence.relid()).segment;
    if (cursor.transaction != local_transaction_id())
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("no value of sequence \"%s\" has been drawn in this transaction",
                       sequence.name()),
                errhint("Call segment_currval() in the transaction that took the value, or use "
                        "INSERT ... RETURNING."));
    sequence.close();
    return cursor.last_value;
}

SQL_FUNCTION(segment_currval)
{
    PG_RETURN_INT64(last_value_in_transaction(sequence_argument(fcinfo)));
}

} // namespace snowflake
