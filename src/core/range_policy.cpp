#include "core/range_policy.h"

#include <algorithm>

namespace snowflake
{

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
