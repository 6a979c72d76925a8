// The function behind the view segment_status.

#include "segments/cache_slot.h"
#include "server/row.h"

using namespace snowflake;

namespace
{

struct SegmentStatus {
    Oid relid;
    Oid file;
    int64 last_value;
    int64 range_size;
    int64 values_left;
    int64 refills;
    int64 stalls;
};

} // namespace

SQL_FUNCTION(segment_status)
{
    begin_table(fcinfo);
    auto *segments = allocate_array<SegmentStatus>(SegmentTable::size);
    size_t count = 0;
    segment_table->for_each([&](SlotKey key, const SegmentSlot &slot) {
        const auto relid = static_cast<Oid>(key);
        if (key == slot_key(relid))
            segments[count++] = {relid,
                                 slot.seen.file,
                                 slot.seen.last_value,
                                 slot.range_size,
                                 slot.ranges.values_left(),
                                 slot.refills,
                                 slot.stalls};
    });

    std::for_each(segments, segments + count, [&](const SegmentStatus &segment) {
        Row{}
            .add(ObjectIdGetDatum(segment.relid))
            .add(ObjectIdGetDatum(segment.file))
            .add_bigint(segment.last_value)
            .add_bigint(segment.range_size)
            .add_bigint(segment.values_left)
            .add_bigint(segment.refills)
            .add_bigint(segment.stalls)
            .append_to_table(fcinfo);
    });
    return 0;
}
