// Seeded inputs for property tests.
#pragma once

#include <random>

#include "core/iso_time.h"
#include "core/layout.h"

namespace snowflake
{

class Random
{
public:
    explicit Random(uint64_t seed) : engine_(seed) {}

    int64_t between(int64_t low, int64_t high)
    {
        return std::uniform_int_distribution<int64_t>{low, high}(engine_);
    }

    bool one_in(int64_t n) { return between(1, n) == 1; }

    Layout layout()
    {
        Layout layout{};
        layout.epoch_ms = between(to_unix_ms(min_iso_time), to_unix_ms(max_iso_time));
        layout.unit_ms = static_cast<uint16_t>(between(1, 1000));
        layout.sequence_bits = static_cast<uint8_t>(between(1, 62));
        layout.worker_bits = static_cast<uint8_t>(between(0, 62 - layout.sequence_bits));
        layout.time_bits = static_cast<uint8_t>(between(1, std::min(62, 64 - layout.time_shift())));
        if (layout.worker_bits > 0) {
            layout.datacenter_bits = static_cast<uint8_t>(between(0, layout.worker_bits - 1));
            layout.worker_last = one_in(2);
        }
        if (!layout.worker_last && one_in(3))
            layout.shard_bits = static_cast<uint8_t>(between(0, layout.sequence_bits - 1));
        return layout;
    }

private:
    std::mt19937_64 engine_;
};

inline Layout layout_of(std::string_view text)
{
    const ParsedLayout parsed = parse_layout(text);
    if (parsed.status != ParsedLayout::Status::ok)
        throw std::invalid_argument(parsed.problem);
    return parsed.layout;
}

} // namespace snowflake
