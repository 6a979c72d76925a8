#include "segments/cache.h"

#include "segments/settings.h"
#include "segments/slot_directory.h"
#include "server/system_clock.h"

namespace snowflake
{

namespace
{

// The next `count` values on a page that has that many left.
Range range_after(const SequenceRules &rules, const SequenceState &state, int64 count)
{
    return {rules.after(state.last_value, state.is_called ? 1 : 0), rules.increment, count};
}

int64 left_on_page(const SequenceRules &rules, const SequenceState &state)
{
    return rules.values_left(state.last_value, state.is_called);
}

void refill(LockedSegment &segment, const SequenceRules &rules, int64 at_least)
{
    SegmentSlot &slot = segment.slot;
    slot.range_size = static_cast<int32>(next_range_size(
        slot.range_size, elapsed_since(slot.refilled_at), segment_settings.max_range));
    slot.refilled_at = uptime();
    ++slot.refills;

    const int64 count =
        std::max(share_of(left_on_page(rules, slot.seen), slot.range_size), at_least);
    const Range range = range_after(rules, slot.seen, count);
    Assert(count > 0 && count <= left_on_page(rules, slot.seen));
    slot.seen = segment.page.write(range.last());

    // A local range always continues the last one, so the buffer cannot be full.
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
    // While a range is due, every statement comes to see to it.
    hint.page = slot.ranges.wants_range() ? PageWatch{} : page.watch();
    hint.header = &slot.header;
    page.unlock();
    slot.header.unlock();
    page.release();
}

RangeBuffer::Claim claim_local(const OpenSequence &sequence, SlotHint &hint, int64 count)
{
    Assert(sequence.is_cacheable() && !sequence.is_parked());
    LockedSegment segment(sequence, hint);
    SegmentSlot &slot = segment.slot;

    // Others go on claiming through their windows meanwhile, but only up to those windows' ends.
    std::optional<RangeBuffer::Claim> claim;
    while (!claim) {
        const int64 cached = slot.ranges.values_left();
        const int64 left = left_on_page(sequence.rules, slot.seen);
        if (count - cached > left)
            sequence.report_too_few(count, cached + left);
        if (cached < count)
            ++slot.stalls;
        if (cached < count || (left > 0 && slot.ranges.wants_range()))
            refill(segment, sequence.rules, count - cached);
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
    if (const int64 left = left_on_page(rules, state); left < count)
        sequence.report_too_few(count, left);

    const Range range = range_after(rules, state, count);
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
    if (sequence.is_parked()) // its increment is not the values', and the page's may be unused
        left = sequence.rules.max - std::max<int64>(slot.seen.last_value - 1, 0);
    segment.release();
    return std::min(left, INT64_MAX - cached) + cached;
}

} // namespace snowflake
