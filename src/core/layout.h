// Where a Snowflake ID keeps its time, worker, sequence and shard, and a layout's text: the name of
// a preset, or a spec such as "time=41 worker=10 sequence=12 unit=1ms epoch=2020-01-01".
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "core/clock.h"

namespace snowflake
{

// The number of whole units since a layout's epoch.
using Tick = int64_t;

struct IdFields {
    Tick tick;
    int64_t worker;
    int64_t sequence;
};

constexpr int64_t all_ones(int bits)
{
    return static_cast<int64_t>((uint64_t{1} << bits) - 1);
}

// These 16 bytes are the stored form of the SQL type snowflake_layout, so they must never
// change. Every layout has exactly one form, which lets equality compare bytes.
// A shard is the low end of the sequence field.
struct Layout {
    int64_t epoch_ms;
    uint16_t unit_ms;
    uint8_t time_bits;
    uint8_t worker_bits;     // both halves together
    uint8_t datacenter_bits; // the upper half of the worker field; 0 if it is not split
    uint8_t sequence_bits;   // including shard_bits
    bool worker_last;        // the worker field is below the sequence
    uint8_t shard_bits;      // 0 if there is no shard field, as always with worker_last

    UnixTime epoch() const { return from_unix_ms(epoch_ms); }
    Millis unit() const { return Millis{unit_ms}; }
    bool is_split() const { return datacenter_bits != 0; }
    int machine_bits() const { return worker_bits - datacenter_bits; }
    bool is_sharded() const { return shard_bits != 0; }
    int counting_bits() const { return sequence_bits - shard_bits; }
    int time_shift() const { return worker_bits + sequence_bits; }
    int worker_shift() const { return worker_last ? 0 : sequence_bits; }
    int sequence_shift() const { return worker_last ? worker_bits : shard_bits; }
    int64_t max_worker() const { return all_ones(worker_bits); }
    int64_t max_sequence() const { return all_ones(counting_bits()); }
    int64_t max_shard() const { return all_ones(shard_bits); }

    // The sign bit stays clear, even where the widths add up to 64.
    int64_t max_id() const { return all_ones(std::min(time_bits + time_shift(), 63)); }
    Tick last_tick() const { return max_id() >> time_shift(); }

    // Negative before the epoch.
    Tick tick_at(UnixTime time) const
    {
        const int64_t elapsed_ms = (time - epoch()).count();
        if (unit_ms == 1) // the usual case, spared a division
            return elapsed_ms;
        return elapsed_ms / unit_ms - (elapsed_ms % unit_ms < 0 ? 1 : 0);
    }

    // Saturates at distant_future.
    UnixTime start_of(Tick tick) const
    {
        int64_t elapsed_ms = 0;
        if (__builtin_mul_overflow(tick, unit_ms, &elapsed_ms) ||
            Millis{elapsed_ms} > distant_future - epoch())
            return distant_future;
        return epoch() + Millis{elapsed_ms};
    }

    // The first moment that no ID can hold.
    UnixTime runs_out() const { return start_of(last_tick() + 1); }

    // Every field must be within its limits. The shard is 0.
    int64_t encode(const IdFields &fields) const
    {
        return fields.tick << time_shift() | fields.worker << worker_shift() |
               fields.sequence << sequence_shift();
    }

    IdFields decode(int64_t id) const
    {
        return {id >> time_shift(), id >> worker_shift() & max_worker(),
                id >> sequence_shift() & max_sequence()};
    }

    int64_t with_worker(int64_t id, int64_t worker) const
    {
        return (id & ~(max_worker() << worker_shift())) | worker << worker_shift();
    }

    // The bounds of the IDs of a moment's tick. Moments outside the layout give 0 or max_id().
    int64_t min_id_at(UnixTime time) const;
    int64_t max_id_at(UnixTime time) const;

    // Whether the two layouts could make the same ID from one worker id, and so must share a
    // counter.
    bool places_bits_like(const Layout &other) const
    {
        return epoch_ms == other.epoch_ms && unit_ms == other.unit_ms &&
               worker_bits == other.worker_bits && sequence_bits == other.sequence_bits &&
               worker_last == other.worker_last;
    }
};

static_assert(sizeof(Layout) == 16);

inline bool operator==(const Layout &a, const Layout &b)
{
    return __builtin_memcmp(&a, &b, sizeof(Layout)) == 0;
}

struct Preset {
    std::string_view name;
    Layout layout;
};

// The first is "default".
extern const std::array<Preset, 14> presets;

constexpr size_t max_layout_text = 1024;

struct ParsedLayout {
    // With ambiguous_epoch, `layout` has a number read as milliseconds that was probably meant as
    // seconds, a date or a year.
    enum class Status { ok, ambiguous_epoch, unknown_preset, bad_spec, too_long };

    Status status;
    Layout layout;
    std::string_view word; // the part of the text that is at fault; empty if one is missing
    const char *problem;   // a full sentence
};

ParsedLayout parse_layout(std::string_view text);

using LayoutText = std::array<char, 128>;

LayoutText layout_spec(const Layout &layout);

// The preset's name if it is one, otherwise the spec.
LayoutText layout_name(const Layout &layout);

} // namespace snowflake
