// One number space dealt out to several stores.
//
// The values from 1 upward are cut into stripes of equal width, and of `count` stores, store
// `index` owns every count-th stripe. The stores need no agreement, so any one can serve alone.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/range_buffer.h"

namespace snowflake
{

constexpr int max_stores = 8;
constexpr int64_t max_stripe = 1000000000;

struct Stripes {
    int index;
    int count;
    int64_t width;

    // The index of the store that owns `value`, which is positive.
    int owner_of(int64_t value) const { return owner_after(value - 1); }

    // The index of the store that owns the value after `value`.
    int owner_after(int64_t value) const { return static_cast<int>(value / width % count); }

    // How many of the values from 1 to `value` are this store's.
    int64_t owned_up_to(int64_t value) const
    {
        // A cycle has one stripe of each store.
        const int64_t cycles = value / width / count;
        const int64_t into_cycle = value - cycles * count * width;
        return cycles * width + std::clamp<int64_t>(into_cycle - index * width, 0, width);
    }

    // This store's next `size` values above `last`, and on to the end of their stripe, but none
    // above `max`. The range is empty if there is no such value.
    Range range_after(int64_t last, int64_t size, int64_t max) const
    {
        const int64_t used = owned_up_to(last);
        const int64_t left = owned_up_to(max) - used;
        if (left <= 0)
            return {};

        const int64_t into_stripe = used % width;
        const int64_t to_stripe_end =
            (into_stripe + size + width - 1) / width * width - into_stripe;
        return {(used / width * count + index) * width + into_stripe + 1, 1,
                std::min(to_stripe_end, left), count > 1 ? width : 0, (count - 1) * width};
    }
};

} // namespace snowflake
