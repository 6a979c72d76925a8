// The settings of segment sequences.
#pragma once

namespace snowflake
{

constexpr int most_standbys = 16;

struct SegmentSettings {
    int max_range = 1000000;
    int cache_size_mb = 64;
    int min_standbys = 0;
};

extern SegmentSettings segment_settings;

void define_segment_settings();

} // namespace snowflake
