// How many values of a sequence to reserve at once.
#pragma once

#include <cstdint>

#include "core/clock.h"

namespace snowflake
{

// The size of a quiet sequence's ranges. A restart makes it skip at most two of them.
constexpr int64_t initial_range_size = 16;

// The size after `previous`, which was reserved `age` ago: double it if it went fast, and shrink
// it in proportion if it went slowly. A previous size of 0 means that there was none.
int64_t next_range_size(int64_t previous, Millis age, int64_t max_size);

// `size`, cut to a small share of the values that are `left`, so that losing the cache never
// uses a sequence up. It is 0 only if nothing is left.
int64_t share_of(int64_t left, int64_t size);

struct SequenceRules {
    int64_t increment;
    int64_t min;
    int64_t max;

    // How many values come after `last`, plus `last` itself if it has not been `used`. A count
    // beyond the range of int64_t is cut to fit.
    int64_t values_left(int64_t last, bool used) const;

    // The value `count` increments after `value`, which must exist.
    int64_t after(int64_t value, int64_t count) const;
};

} // namespace snowflake
