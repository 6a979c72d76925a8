// Ranges of a sequence's values: how large to make them, and the double buffer that holds the range
// in use and the one after it.
//
// Values are handed out by position. Each range is given the next free positions, and one atomic
// cursor says which position comes next. The cursor only ever rises, even when the ranges are
// dropped or the buffer passes to another sequence. So a backend can keep a private copy of part of
// a range, a Slice, and claim from it without a lock: once the range is gone, the cursor is past
// the end of the slice and every claim fails.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <optional>

#include "core/atomics.h"
#include "core/chunk.h"
#include "core/clock.h"

namespace snowflake
{

// `count` values from `first`, `step` apart. A range from one of several remote stores also
// jumps by `gap` at the end of each stripe, where the other stores' values lie.
struct Range {
    int64_t first;
    int64_t step;
    int64_t count;
    int64_t stripe = 0; // 0 if there are no gaps
    int64_t gap = 0;

    // The values from the `offset`th up to the next gap.
    Chunk run_at(int64_t offset) const;

    int64_t last() const { return run_at(count - 1).next; }
};

// A backend's view of part of a range: positions [begin, end), which hold evenly spaced values.
// Several backends can have the same positions in their slices. A value belongs to the one that
// moves the cursor past it.
struct Slice {
    std::atomic<uint64_t> *cursor;
    uint64_t begin;
    uint64_t end;
    int64_t first;
    int64_t step;

    // Relaxed order is enough for every way to claim, on any processor: the cursor publishes no
    // other memory, since the slice is a private copy, and swaps on one atomic have one order.

    // Takes the value at `position`, if that is where the cursor stands.
    bool claim_at(uint64_t position) const
    {
        return position < end &&
               cursor->compare_exchange_strong(position, position + 1, std::memory_order_relaxed);
    }

    // Takes the next value and gives its position, unless the cursor has left the slice.
    std::optional<uint64_t> claim_next() const
    {
        uint64_t position = cursor->load(std::memory_order_relaxed);
        while (position < end) {
            if (cursor->compare_exchange_weak(position, position + 1, std::memory_order_relaxed))
                return position;
        }
        return std::nullopt;
    }

    // Takes up to `count` values, or none if the cursor has left the slice.
    Chunk claim(int64_t count) const
    {
        uint64_t position = cursor->load(std::memory_order_relaxed);
        while (position < end) {
            const uint64_t taken = std::min(static_cast<uint64_t>(count), end - position);
            if (cursor->compare_exchange_weak(position, position + taken,
                                              std::memory_order_relaxed))
                return {value_at(position), step, static_cast<int64_t>(taken)};
        }
        return {};
    }

    // Gives up all but the first `count` values.
    void shorten(int64_t count) { end = begin + std::min<uint64_t>(end - begin, count); }

    int64_t value_at(uint64_t position) const
    {
        return static_cast<int64_t>(static_cast<uint64_t>(first) +
                                    (position - begin) * static_cast<uint64_t>(step));
    }
};

// The caller holds a lock across each call. Only claims through a Slice run beside them.
class RangeBuffer
{
public:
    // Of the WAL record that must be durable before a range's values are returned. 0 means that the
    // range has not been recorded yet.
    using Lsn = uint64_t;

    struct Claim {
        int64_t first;
        Lsn lsn;
        Slice slice; // from which the caller may go on, once that record is durable
    };

    int64_t values_left() const { return static_cast<int64_t>(end() - cursor_.load()); }

    // The value that the next claim would get.
    std::optional<int64_t> peek() const;

    // Whether the last range is half used, or there is none.
    bool wants_range() const { return cursor_.load() >= refill_position(); }

    // Returns false if two ranges are in use and this one does not continue the second.
    bool append(const Range &range, Lsn lsn);

    // The highest value in the ranges that lack an LSN, if there are any.
    std::optional<int64_t> unrecorded() const;
    // Gives the LSN to every range that lacks one.
    void record(Lsn lsn);

    // Takes `count` evenly spaced values, or nothing if the next values are not that many.
    std::optional<Claim> claim(int64_t count);

    // Gives up the values before the next gap.
    void skip_run();

    void clear();

private:
    struct Entry {
        Range range;
        Lsn lsn;
        uint64_t begin;

        uint64_t end() const { return begin + range.count; }
        Chunk run_at(uint64_t position) const
        {
            return range.run_at(static_cast<int64_t>(position - begin));
        }
    };

    uint64_t end() const { return newer_.end(); }
    uint64_t refill_position() const { return newer_.begin + newer_.range.count / 2; }
    const Entry &entry_at(uint64_t position) const
    {
        return position < newer_.begin ? older_ : newer_;
    }

    // The cursor publishes no other memory: the caller's lock guards the entries.
    alignas(cache_line) std::atomic<uint64_t> cursor_{0};
    alignas(cache_line) Entry older_{}; // ends where newer_ begins
    Entry newer_{};
};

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

constexpr int max_stores = 8;
constexpr int64_t max_stripe = 1000000000;

// One number space dealt out to several stores. The values from 1 upward are cut into stripes of
// equal width, and of `count` stores, store `index` owns every count-th stripe. The stores need no
// agreement, so any one can serve alone.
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
