// The functions behind the views snowflake_status and segment_status. They copy what they need
// under a lock, and build rows afterwards.

#include "core/layout_text.h"
#include "leases/lease_worker.h"
#include "server/arguments.h"
#include "server/shared_state.h"
#include "server/system_clock.h"
#include "snowflake/worker_id.h"

extern "C" {
#include "access/xlog.h"
}

using namespace snowflake;

namespace
{

template <typename T>
T *allocate_array(size_t count)
{
    return static_cast<T *>(palloc(count * sizeof(T)));
}

struct CounterStatus {
    Layout layout;
    std::optional<UnixTime> last_tick_start;
    int64 waits;
    int64 regressions;
};

struct SegmentStatus {
    Oid relid;
    Oid file;
    int64 last_value;
    int64 range_size;
    int64 values_left;
    int64 refills;
    int64 stalls;
};

const char *source_name(WorkerSource source)
{
    constexpr std::array names{"unset", "worker_id", "datacenter_id and machine_id", "coordinator",
                               "conflict"};
    return names[static_cast<size_t>(source)];
}

const char *lease_state(const LeaseReport &report, UnixTime now)
{
    if (!has_lease_worker())
        return "not preloaded";
    if (RecoveryInProgress())
        return "standby";
    if (!report.lease)
        return "acquiring";
    if (report.lease->end <= now)
        return "expired";
    return report.trouble == LeaseKeeper::Trouble::none ? "held" : "renewing";
}

} // namespace

SQL_FUNCTION(status)
{
    begin_table(fcinfo);
    auto *counters = allocate_array<CounterStatus>(CounterTable::capacity());
    size_t count = 0;
    shared_state().counters.for_each([&](const CounterSlot &slot) {
        if (slot.pinned_at != 0 || slot.layout == presets[0].layout)
            counters[count++] = {slot.layout, slot.counter.last_tick_start(slot.layout), slot.waits,
                                 slot.regressions};
    });

    const LeaseReport report = shared_state().lease.report();
    const bool is_leased = worker_source() == WorkerSource::lease;
    const UnixTime now = wall_time();
    std::for_each(counters, counters + count, [&](const CounterStatus &counter) {
        Row{}
            .add_text(layout_name(counter.layout).data())
            .add_bigint(current_worker(counter.layout))
            .add_text(source_name(worker_source()))
            .add_text(is_leased ? lease_state(report, now) : nullptr)
            .add(Int64GetDatum(to_timestamp(report.lease ? report.lease->end : now)),
                 is_leased && report.lease)
            .add_text(is_leased && report.last_error[0] != '\0' ? report.last_error : nullptr)
            .add_interval(std::max(counter.last_tick_start.value_or(now) - now, Millis{0}))
            .add_bigint(counter.waits)
            .add_bigint(counter.regressions)
            .add(Int64GetDatum(to_timestamp(counter.layout.runs_out())))
            .append_to_table(fcinfo);
    });
    return 0;
}

SQL_FUNCTION(segment_status)
{
    begin_table(fcinfo);
    auto *segments = allocate_array<SegmentStatus>(SegmentTable::size);
    size_t count = 0;
    shared_state().segments.for_each([&](SlotKey key, const SegmentSlot &slot) {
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
