// The settings of segment sequences.
#pragma once

namespace snowflake
{

struct SegmentSettings {
    int max_range = 1000000;
    int cache_size_mb = 64;
};

extern SegmentSettings segment_settings;

void define_segment_settings();

} // namespace snowflake
