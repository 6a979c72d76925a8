// The function behind the view snowflake_status.

#include "core/layout_text.h"
#include "server/row.h"
#include "server/system_clock.h"
#include "snowflake/counter_table.h"
#include "snowflake/leased_id.h"
#include "snowflake/worker_id.h"

using namespace snowflake;

namespace
{

struct CounterStatus {
    Layout layout;
    std::optional<UnixTime> last_tick_start;
    int64 waits;
    int64 regressions;
};

const char *source_name(WorkerSource source)
{
    constexpr std::array names{"unset", "worker_id", "datacenter_id and machine_id", "coordinator",
                               "conflict"};
    return names[static_cast<size_t>(source)];
}

} // namespace

SQL_FUNCTION(status)
{
    begin_table(fcinfo);
    auto *counters = allocate_array<CounterStatus>(CounterTable::capacity());
    size_t count = 0;
    counter_table->for_each([&](const CounterSlot &slot) {
        if (slot.pinned_at != 0 || slot.layout == presets[0].layout)
            counters[count++] = {slot.layout, slot.counter.last_tick_start(slot.layout), slot.waits,
                                 slot.regressions};
    });

    const LeaseStatus lease =
        worker_source() == WorkerSource::lease ? lease_status() : LeaseStatus{};
    const UnixTime now = wall_time();
    std::for_each(counters, counters + count, [&](const CounterStatus &counter) {
        Row{}
            .add_text(layout_name(counter.layout).data())
            .add_bigint(current_worker(counter.layout))
            .add_text(source_name(worker_source()))
            .add_text(lease.state)
            .add(Int64GetDatum(to_timestamp(lease.until.value_or(now))), lease.until.has_value())
            .add_text(lease.last_error)
            .add_interval(std::max(counter.last_tick_start.value_or(now) - now, Millis{0}))
            .add_bigint(counter.waits)
            .add_bigint(counter.regressions)
            .add(Int64GetDatum(to_timestamp(counter.layout.runs_out())))
            .append_to_table(fcinfo);
    });
    return 0;
}
