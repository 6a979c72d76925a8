#include "core/layout.h"

namespace snowflake
{

// clang-format off
const std::array<Preset, 14> presets{{
    //             epoch          unit  time worker datacenter sequence worker last
    {"default",   {1577836800000, 1,    41,  10,    5,         12,      false, 0}},
    {"js53",      {1577836800000, 10,   38,  5,     0,         10,      false, 0}},
    {"twitter",   {1288834974657, 1,    41,  10,    5,         12,      false, 0}},
    {"leaf",      {1288834974657, 1,    41,  10,    0,         12,      false, 0}},
    {"agrona",    {0,             1,    41,  10,    0,         12,      false, 0}},
    {"pgedge",    {1672531200000, 1,    41,  10,    0,         12,      false, 0}},
    {"discord",   {1420070400000, 1,    42,  10,    5,         12,      false, 0}},
    {"snowid",    {1704067200000, 1,    42,  10,    0,         12,      false, 0}},
    {"tsid",      {1577836800000, 1,    42,  10,    0,         12,      false, 0}},
    {"instagram", {1314220021721, 1,    41,  13,    0,         10,      false, 0}},
    {"sonyflake", {1409529600000, 10,   39,  16,    0,         8,       true,  0}},
    {"mastodon",  {0,             1,    48,  0,     0,         16,      false, 0}},
    {"baidu",     {1463673600000, 1000, 28,  22,    0,         13,      false, 0}},
    {"baidu29",   {1474300800000, 1000, 29,  21,    0,         13,      false, 0}},
}};
// clang-format on

int64_t Layout::min_id_at(UnixTime time) const
{
    if (time < epoch())
        return 0;
    if (time >= runs_out())
        return max_id();
    return tick_at(time) << time_shift();
}

int64_t Layout::max_id_at(UnixTime time) const
{
    return time < epoch() ? 0 : min_id_at(time) | all_ones(time_shift());
}

} // namespace snowflake
