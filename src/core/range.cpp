#include "core/range.h"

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

bool RangeBuffer::append(const Range &range, Lsn lsn)
{
    if (cursor_.load() >= newer_.begin) {
        older_ = newer_;
        newer_ = {range, lsn, older_.end()};
        return true;
    }
    if (!continues(newer_.range, range))
        return false;
    newer_.range.count += range.count;
    newer_.lsn = lsn;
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
        if (entry->lsn == 0 && entry->range.count != 0)
            highest = std::max(highest.value_or(INT64_MIN), entry->range.last());
    }
    return highest;
}

void RangeBuffer::record(Lsn lsn)
{
    for (Entry *entry : {&older_, &newer_}) {
        if (entry->lsn == 0)
            entry->lsn = lsn;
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
        return Claim{run.next, entry->lsn, {&cursor_, position, slice_end, run.next, run.step}};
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

int64_t next_range_size(int64_t previous, Millis age, int64_t max_size)
{
    constexpr Millis fast{1000};
    constexpr Millis slow{10000};

    int64_t size = previous;
    if (age < fast)
        size = previous * 2;
    else if (age > slow)
        size = previous * (slow / 2) / age;
    return std::min(std::max(size, initial_range_size), max_size);
}

int64_t share_of(int64_t left, int64_t size)
{
    return std::min({size, std::max<int64_t>(left / 64, 1), left});
}

// Distances between 64-bit values need all 64 bits, so both functions work unsigned.

int64_t SequenceRules::values_left(int64_t last, bool used) const
{
    const auto position = static_cast<uint64_t>(last);
    const auto step = static_cast<uint64_t>(increment);
    const uint64_t steps = increment > 0 ? (static_cast<uint64_t>(max) - position) / step
                                         : (position - static_cast<uint64_t>(min)) / -step;
    return static_cast<int64_t>(std::min<uint64_t>(steps, INT64_MAX - 1)) + (used ? 0 : 1);
}

int64_t SequenceRules::after(int64_t value, int64_t count) const
{
    return static_cast<int64_t>(static_cast<uint64_t>(value) +
                                static_cast<uint64_t>(count) * static_cast<uint64_t>(increment));
}

} // namespace snowflake
