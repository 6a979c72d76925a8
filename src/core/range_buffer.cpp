#include "core/range_buffer.h"

namespace snowflake
{
namespace
{

bool continues(const Range &earlier, const Range &later)
{
    int64_t expected = 0;
    return earlier.stripe == 0 && later.stripe == 0 && earlier.step == later.step &&
           !__builtin_add_overflow(earlier.last(), earlier.step, &expected) &&
           expected == later.first;
}

} // namespace

Chunk Range::run_at(int64_t offset) const
{
    const auto value = static_cast<int64_t>(
        static_cast<uint64_t>(first) + static_cast<uint64_t>(offset) * static_cast<uint64_t>(step));
    if (stripe == 0)
        return {value, step, count - offset};

    // Stripes begin at 1, and a striped range has a step of 1.
    const int64_t into_stripes = (first - 1) % stripe + offset;
    return {value + into_stripes / stripe * gap, step,
            std::min(stripe - into_stripes % stripe, count - offset)};
}

bool RangeBuffer::append(const Range &range, Receipt receipt)
{
    if (cursor_.load() >= newer_.begin) {
        older_ = newer_;
        newer_ = {range, receipt, older_.end()};
        return true;
    }
    if (!continues(newer_.range, range))
        return false;
    newer_.range.count += range.count;
    newer_.receipt = receipt;
    return true;
}

std::optional<int64_t> RangeBuffer::peek() const
{
    const uint64_t position = cursor_.load();
    if (position >= end())
        return std::nullopt;
    return entry_at(position).run_at(position).next;
}

std::optional<int64_t> RangeBuffer::unrecorded() const
{
    std::optional<int64_t> highest;
    for (const Entry *entry : {&older_, &newer_}) {
        if (entry->receipt == 0 && entry->range.count != 0)
            highest = std::max(highest.value_or(INT64_MIN), entry->range.last());
    }
    return highest;
}

void RangeBuffer::record(Receipt receipt)
{
    for (Entry *entry : {&older_, &newer_}) {
        if (entry->receipt == 0)
            entry->receipt = receipt;
    }
}

std::optional<RangeBuffer::Claim> RangeBuffer::claim(int64_t count)
{
    uint64_t position = cursor_.load();
    while (position < end()) {
        const Entry *entry = &entry_at(position);
        Chunk run = entry->run_at(position);
        if (run.count < count && entry == &older_ && continues(older_.range, newer_.range)) {
            entry = &newer_;
            run.count += newer_.range.count;
        }
        if (run.count < count)
            break;
        if (!cursor_.compare_exchange_strong(position, position + count))
            continue;

        // The slice stops where the next range is due, so that the backend which gets there takes
        // the lock and reserves that range.
        uint64_t slice_end = position + run.count;
        if (position < refill_position())
            slice_end = std::min(slice_end, refill_position());
        return Claim{run.next, entry->receipt, {&cursor_, position, slice_end, run.next, run.step}};
    }
    return std::nullopt;
}

void RangeBuffer::skip_run()
{
    const uint64_t position = cursor_.load();
    if (position < end())
        raise_to(cursor_, position + entry_at(position).run_at(position).count);
}

void RangeBuffer::clear()
{
    raise_to(cursor_, end());
    older_ = newer_ = {{}, 0, end()};
}

} // namespace snowflake
