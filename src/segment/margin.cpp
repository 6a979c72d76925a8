#include "segment/margin.h"

#include "sequence/keys/limits.h"
#include "sequence/standbys.h"
#include "sequence/takeover.h"

namespace snowflake
{
namespace
{

// Stands for the period of a sequence that has none.
constexpr int64 undated = -1;

StandbyCopies::Page copy_of(const SequenceState &state)
{
    return {state.lsn, state.last_value};
}

// The earlier states of a page that is new to the cache are unknown. Native nextval() has moved it
// only a little, but setval() or our own reservations can have taken it any distance.
void observe(CacheSlot &slot, const OpenSequence &sequence, XLogRecPtr flushed)
{
    slot.copies.observe(copy_of(slot.seen), sequence.rules.increment, flushed,
                        slot.seen.log_count > 0 ? slot.seen.last_value : sequence.start);
}

// Where a skip from this page begins, and the bounds that the sequence's definition sets. A dated
// serial counts in `period`.
Standing standing_of(const OpenSequence &sequence, int64 value, const std::optional<Period> &period)
{
    const SequenceRules &rules = sequence.rules;
    if (!period)
        return {value, rules.increment, sequence.start,
                rules.increment > 0 ? rules.max : rules.min};
    return {std::max(value, period->first - 1), 1, period->first,
            std::min(period->last, rules.max)};
}

Margin margin_for(const Standing &standing, const SequenceState &state)
{
    const Backlog backlog = backlog_since(state.lsn);
    Margin margin{segment_settings.margin, backlog.takeovers, backlog.missed.count()};

    // Scripts call setval() with the highest key after a failover. That drops the ranges which the
    // old server had reserved, and from which its margin was counted.
    if (state.lsn > last_takeover().lsn && state.log_count == 0 && state.mark == 0)
        margin.extra +=
            2 * std::min<int64>(steps_between(standing.start, standing.value, standing.step),
                                segment_settings.max_range);
    return margin;
}

// The caller has locked the page for writing, and `limit` is nearest_limit().
SequenceState skip(const OpenSequence &sequence, SequencePage &page, const SequenceState &state,
                   const std::optional<Period> &period, int64 limit)
{
    Standing standing = standing_of(sequence, state.last_value, period);
    standing.limit = earlier_of(standing.limit, limit, standing.step);
    const int64 target = skip_from(standing, margin_for(standing, state));
    return target != standing.value ? page.write(target) : state;
}

bool can_owe_skip(const OpenSequence &sequence)
{
    return sequence.is_logged() && !sequence.cycles && !sequence.is_parked() &&
           last_takeover().id != 0;
}

// Returns the LSN of the page, which has skipped if it had to.
XLogRecPtr skip_in_cache(const CacheRequest &request, const std::optional<Period> &period,
                         int64 limit)
{
    const Takeover &takeover = last_takeover();
    LockedSlot locked(request);
    CacheSlot &slot = locked.slot;

    // The slot remembers, so that a failure to note the skip on disk cannot use the sequence up.
    if (const int64 number = period ? period->first : undated; slot.skipped_in != number) {
        observe(slot, request.sequence, InvalidXLogRecPtr);
        // A standby on our timeline would skip for the same promotions, and for its own.
        if (const int promotions = backlog_since(slot.seen.lsn).promotions; promotions > 0)
            slot.copies.expect_skips({takeover.lsn + 1, slot.seen.last_value}, promotions + 1);
        slot.start_over(skip(request.sequence, locked.page, slot.seen, period, limit));
        slot.skipped_in = number;
    }
    const XLogRecPtr lsn = slot.seen.lsn;
    locked.release();
    return lsn;
}

// Returns whether the sequence is done with this takeover. The caller keeps other skippers out.
bool skip_once(const CacheRequest &request)
{
    const OpenSequence &sequence = request.sequence;
    const SequenceState state = read_sequence(sequence.relation);
    std::optional<Period> period;
    bool is_last = true;

    // The old server gave nothing in a period that it did not live to see. But its clock may have
    // reached the next one already.
    if (request.periods != nullptr) {
        request.periods->admit_page(sequence, state);
        period = request.periods->after(sequence, highest_used(sequence, state));
        const Period latest = request.periods->of_takeover();
        if (period->first > latest.first && state.last_value < period->first)
            return true;
        is_last = period->first >= latest.first;
    }

    const int64 limit =
        nearest_limit(sequence, standing_of(sequence, state.last_value, period).value);
    if (sequence.is_cacheable()) {
        XLogFlush(skip_in_cache(request, period, limit));
    } else {
        SequencePage page(sequence.relation);
        skip(sequence, page, request.lock(page), period, limit);
        page.release();
    }
    return is_last;
}

// As by TRUNCATE ... RESTART IDENTITY in this transaction, which asks for all the old values again.
bool is_restarted_at_one(const OpenSequence &sequence)
{
    const SequenceState state = read_sequence(sequence.relation);
    return state.last_value == 1 && !state.is_called && !has_old_files(sequence);
}

} // namespace

void skip_after_takeover(const CacheRequest &request, SegmentCursor &cursor)
{
    const OpenSequence &sequence = request.sequence;
    const Oid relid = sequence.relid();
    const Oid file = sequence.relation->rd_locator.relNumber;
    if (likely(cursor.has_skipped) || !can_owe_skip(sequence) ||
        (sequence.has_new_file() && cursor.skipped_in_file == file))
        return;

    LockDatabaseObject(SequenceRelationId, relid, 0, ExclusiveLock);
    if (is_handled(MyDatabaseId, relid)) {
        cursor.has_skipped = true;
    } else if (sequence.has_new_file()) {
        // A rollback would undo this skip, so it counts only for this transaction.
        if (!is_created_since_takeover(relid) && !is_restarted_at_one(sequence))
            skip_once(request);
        cursor.skipped_in_file = file;
    } else if (is_created_since_takeover(relid) || skip_once(request)) {
        set_handled(MyDatabaseId, relid);
        cursor.has_skipped = true;
    }
    UnlockDatabaseObject(SequenceRelationId, relid, 0, ExclusiveLock);
}

void skip_before_leaving(const OpenSequence &sequence)
{
    SegmentCursor &cursor = SessionSequence::of(sequence.relid()).segment;
    const SequenceState state = read_sequence(sequence.relation);
    if (state.mark == 0) {
        skip_after_takeover({sequence, nullptr, 0, cursor.slot_index}, cursor);
    } else if (can_owe_skip(sequence) && !is_handled(MyDatabaseId, sequence.relid())) {
        // Only a draw knows a dated serial's zone, so this stays in the period of the page.
        const int64 limit = nearest_limit(sequence, state.last_value);
        SequencePage page(sequence.relation);
        page.set_mark(state.mark);
        skip(sequence, page, page.lock_to_write(), period_of_page(state), limit);
        page.release();
    }
}

StandbyCheck::StandbyCheck(const CacheRequest &request)
    : request_(request), flushed_(segment_settings.margin > 0 ? standbys->poll().flushed : all_wal)
{
}

// The catalogs are read only while a standby counts, and then once for each reservation.
bool StandbyCheck::begin(CacheSlot &slot, bool may_reserve)
{
    observe(slot, request_.sequence, flushed_ != all_wal ? flushed_ : InvalidXLogRecPtr);
    value_ = slot.seen.last_value;
    if (flushed_ == all_wal)
        return true;

    const bool lacks_limit = slot.seen.lsn > flushed_ && !slot.copies.has_limit();
    if (lacks_limit && limit_)
        slot.copies.note_limit(copy_of(slot.seen), *limit_, flushed_);
    return limit_ || !(lacks_limit || may_reserve);
}

int64 StandbyCheck::look_up_limit(SegmentCursor &cursor)
{
    const OpenSequence &sequence = request_.sequence;
    const int64 value = request_.periods != nullptr
                            ? std::max(value_, request_.periods->current().first - 1)
                            : value_;
    // Which limits count depends on the value too.
    if (const auto [from, limit] = cursor.limit.last();
        earlier_of(value, from, sequence.rules.increment) != from ||
        earlier_of(value, limit, sequence.rules.increment) != value)
        cursor.limit = {};
    limit_ = cursor.limit
                 .get(catalog_version,
                      [&] {
                          return std::pair{value, nearest_limit(sequence, value)};
                      })
                 .second;
    return *limit_;
}

void StandbyCheck::note_reservation(CacheSlot &slot) const
{
    if (limit_)
        slot.copies.note_limit(copy_of(slot.seen), *limit_, flushed_);
    else
        slot.copies.forget_limit();
}

XLogRecPtr StandbyCheck::confine(CacheSlot &slot, RangeBuffer::Claim &claim) const
{
    if (claim.lsn <= flushed_)
        return InvalidXLogRecPtr;
    const int64 allowed = allowed_from(slot, claim.first);
    if (allowed < request_.count)
        return claim.lsn;
    claim.slice.shorten(allowed);
    return InvalidXLogRecPtr;
}

void StandbyCheck::await_old_files(SegmentCursor &cursor, int64 first, const Raised &raised)
{
    if (raised.lsn <= flushed_)
        return;
    const int64 step = request_.sequence.rules.increment;
    value_ = first;
    const int64 limit = look_up_limit(cursor);

    LockedSlot locked(request_);
    locked.slot.copies.observe({raised.lsn, first}, step, flushed_, first);
    locked.slot.copies.note_limit({raised.lsn, first}, limit, flushed_);
    const bool is_within =
        steps_between(first, raised.value, step) < allowed_from(locked.slot, first);
    locked.release();
    if (!is_within)
        standbys->await(InvalidXLogRecPtr, raised.lsn, request_.sequence.relid());
}

int64 StandbyCheck::allowed_from(const CacheSlot &slot, int64 first) const
{
    if (slot.copies.known_lsn() > flushed_ || !slot.copies.has_limit())
        return 0;
    const OpenSequence &sequence = request_.sequence;
    const int64 step = sequence.rules.increment;
    const Standing least =
        request_.periods != nullptr
            ? standing_of(sequence, 0, request_.periods->after(sequence, first - 1))
            : standing_of(sequence, step > 0 ? INT64_MIN : INT64_MAX, std::nullopt);
    const int64 reach = slot.copies.reach(least, segment_settings.margin);
    return earlier_of(first, reach, step) == first ? steps_between(first, reach, step) + 1 : 0;
}

} // namespace snowflake
