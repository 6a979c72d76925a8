#include "snowflake/lanes.h"

extern "C" {
#include "storage/ipc.h"
}

namespace snowflake
{
namespace
{

std::array<Lane, 8> lanes;
size_t opened; // how many times a lane has been given to a counter

void close_lane(Lane &lane)
{
    if (lane.slot != nullptr)
        counter_table->unpin(*lane.slot);
    distrust(lane.checked);
    lane = {};
}

void close_lanes()
{
    std::for_each(lanes.begin(), lanes.end(), close_lane);
}

void close_lanes_at_exit(int /*code*/, Datum /*argument*/)
{
    // A FATAL error can strike while the table's lock is held.
    LWLockReleaseAll();
    close_lanes();
}

Lane &open_lane(const Layout &layout)
{
    if (opened == 0)
        before_shmem_exit(close_lanes_at_exit, 0);
    Lane &lane = lanes[opened++ % lanes.size()];
    close_lane(lane);

    CounterSlot *slot = counter_table->pin_if_not_crowded(layout);
    if (slot == nullptr) {
        close_lanes();
        slot = &counter_table->pin(layout);
    }
    lane.slot = slot;
    lane.layout = layout;
    return lane;
}

} // namespace

Lane &lane_of(const Layout &layout)
{
    for (Lane &lane : lanes) {
        if (lane.slot != nullptr && lane.layout.places_bits_like(layout))
            return lane;
    }
    return open_lane(layout);
}

void distrust_lanes()
{
    for (Lane &lane : lanes)
        distrust(lane.checked);
}

} // namespace snowflake
