#include "segment/cache.h"

#include "pg/system_clock.h"
#include "segment/periods.h"
#include "segment/settings.h"
#include "segment/slot_directory.h"

namespace snowflake
{

namespace
{

int64 left_on_page(const SequenceRules &rules, const SequenceState &state)
{
    return rules.values_left(state.last_value, state.is_called);
}

// The values that a draw may still take from the page. For a dated serial, they are those of the
// period that its next number is in.
Range rest_of_page(const OpenSequence &sequence, const SequenceState &state,
                   std::optional<int64> next_cached = std::nullopt)
{
    const SequenceRules &rules = sequence.rules;
    if (sequence.periods == nullptr)
        return {rules.after(state.last_value, state.is_called ? 1 : 0), rules.increment,
                left_on_page(rules, state)};

    const int64 used = highest_used(sequence, state);
    const Period period = sequence.periods->after(sequence, next_cached ? *next_cached - 1 : used);
    const int64 above = std::max(used, period.first - 1);
    return {rules.after(above, 1), 1, std::max<int64>(std::min(period.last, rules.max) - above, 0)};
}

void refill(LockedSegment &segment, const Range &rest, int64 at_least)
{
    SegmentSlot &slot = segment.slot;
    slot.range_size = static_cast<int32>(next_range_size(
        slot.range_size, elapsed_since(slot.refilled_at), segment_settings.max_range));
    slot.refilled_at = uptime();
    ++slot.refills;

    const Range range{rest.first, rest.step,
                      std::max(share_of(rest.count, slot.range_size), at_least)};
    Assert(range.count > 0 && range.count <= rest.count);
    slot.seen = segment.page.write(range.last());

    // A local range continues the last one unless that is used up, so the buffer cannot be full.
    [[maybe_unused]] const bool is_appended = slot.ranges.append(range, slot.seen.lsn);
    Assert(is_appended);
}

} // namespace

LockedSegment::LockedSegment(const OpenSequence &sequence, SlotHint &hint)
    : page(sequence.relation), slot(slot_directory->lock(sequence.relid(), hint.index)), hint(hint)
{
    if (const SequenceState state = page.lock_to_write(); !(state == slot.seen))
        slot.start_over(state);
}

void LockedSegment::release()
{
    // While the next range is due, leave an empty watch, so that this backend's next statement
    // locks the slot again and can reserve that range.
    hint.page = slot.ranges.wants_range() ? PageWatch{} : page.watch();
    hint.header = &slot.header;
    page.unlock();
    slot.header.unlock();
    page.release();
}

void LockedSegment::drop_past_periods(const Periods &periods)
{
    if (const auto next = slot.ranges.peek(); next && *next < periods.current().first)
        slot.ranges.clear();
}

RangeBuffer::Claim claim_local(const OpenSequence &sequence, SlotHint &hint, int64 count)
{
    Assert(sequence.is_cacheable() && !sequence.is_parked());
    LockedSegment segment(sequence, hint);
    SegmentSlot &slot = segment.slot;
    if (sequence.periods != nullptr)
        segment.drop_past_periods(*sequence.periods);

    // Other backends go on claiming from their slices without the lock, so this claim can fail. The
    // loop ends because they can claim only up to the ends of those slices.
    std::optional<RangeBuffer::Claim> claim;
    while (!claim) {
        const int64 cached = slot.ranges.values_left();
        const Range rest = rest_of_page(sequence, slot.seen, slot.ranges.peek());
        if (count - cached > rest.count) {
            segment.release();
            sequence.report_too_few(count, cached + rest.count);
        }
        if (cached < count)
            ++slot.stalls;
        if (cached < count || (rest.count > 0 && slot.ranges.wants_range()))
            refill(segment, rest, count - cached);
        claim = slot.ranges.claim(count);
    }
    segment.release();
    return *claim;
}

UncachedClaim claim_uncached(const OpenSequence &sequence, int64 count)
{
    const SequenceRules &rules = sequence.rules;
    SequencePage page(sequence.relation);
    SequenceState state = page.lock_to_write();
    if (sequence.cycles && left_on_page(rules, state) < count) {
        state.last_value = rules.increment > 0 ? rules.min : rules.max;
        state.is_called = false;
    }
    const Range rest = rest_of_page(sequence, state);
    if (rest.count < count) {
        page.unlock();
        sequence.report_too_few(count, rest.count);
    }

    const Range range{rest.first, rest.step, count};
    state = page.write(range.last());
    page.unlock();
    page.release();
    return {range.first, RelationNeedsWAL(sequence.relation) ? state.lsn : InvalidXLogRecPtr};
}

int64 values_left(const OpenSequence &sequence, SlotHint &hint)
{
    if (sequence.cycles)
        return INT64_MAX;
    if (!sequence.is_cacheable())
        return left_on_page(sequence.rules, read_sequence(sequence.relation));

    LockedSegment segment(sequence, hint);
    const SegmentSlot &slot = segment.slot;
    const int64 cached = slot.ranges.values_left();
    int64 left = left_on_page(sequence.rules, slot.seen);
    // A parked sequence counts by 1 whatever its increment says, and its last_value may be unused.
    if (sequence.is_parked())
        left = sequence.rules.max - std::max<int64>(slot.seen.last_value - 1, 0);
    segment.release();
    return std::min(left, INT64_MAX - cached) + cached;
}

} // namespace snowflake
