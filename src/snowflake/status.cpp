// The functions behind the view snowflake_status.

#include "core/layout.h"
#include "core/tick_counter.h"
#include "pg/clock.h"
#include "pg/function.h"
#include "snowflake/counters.h"
#include "snowflake/generator.h"
#include "snowflake/server_ceiling.h"
#include "snowflake/worker_id.h"

namespace snowflake
{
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
    if (id_from_cluster(snowflake_settings()))
        return "Citus group";
    constexpr std::array names{"unset", "worker_id", "datacenter_id and machine_id", "coordinator",
                               "conflict"};
    return names[static_cast<size_t>(source)];
}

} // namespace

SQL_FUNCTION(status)
{
    begin_table(fcinfo);

    // This may publish a new worker id. Counters that are read afterwards cover the old one's IDs.
    const WorkerSource source = worker_source(snowflake_settings());

    // The counters are copied under the table's lock, and the rows are built after its release.
    auto *counters =
        static_cast<CounterStatus *>(palloc(CounterTable::capacity() * sizeof(CounterStatus)));
    size_t count = 0;
    counter_table->for_each([&](const CounterSlot &slot) {
        if (slot.pinned_at != 0 || slot.layout == presets[0].layout)
            counters[count++] = {slot.layout, slot.counter.last_tick_start(slot.layout), slot.waits,
                                 slot.regressions};
    });

    const LeaseStatus lease = source == WorkerSource::lease ? lease_status() : LeaseStatus{};
    const UnixTime now = wall_time();
    std::for_each(counters, counters + count, [&](const CounterStatus &counter) {
        Row{}
            .add_text(layout_name(counter.layout).data())
            .add_bigint(current_worker(counter.layout))
            .add_text(source_name(source))
            .add_text(lease.state)
            .add_time(lease.until)
            .add_text(lease.last_error)
            .add_interval(std::max(counter.last_tick_start.value_or(now) - now, Millis{0}))
            .add_bigint(counter.waits)
            .add_bigint(counter.regressions)
            .add_time(counter.layout.runs_out())
            .append_to_table(fcinfo);
    });
    return 0;
}

SQL_FUNCTION(lead_status)
{
    if (RecoveryInProgress())
        return Row{}.add(0, false).add_text(nullptr).add_text(nullptr).to_datum(fcinfo);

    const SnowflakeSettings settings = snowflake_settings();
    const bool is_leased = worker_source(settings) == WorkerSource::lease;
    const ServerCeiling::Report server = server_ceiling->report();

    // `latest` is the latest tick that may have been issued, and `unleased` the latest of those
    // that no lease protects.
    UnixTime latest = std::max(server.floor, counter_table->evicted_time());
    UnixTime unleased = latest;
    bool clock_is_behind = false;
    counter_table->for_each([&](const CounterSlot &slot) {
        const UnixTime last = slot.position();
        latest = std::max(latest, last);
        if (!is_leased || slot.layout.worker_bits == 0)
            unleased = std::max(unleased, last);
        clock_is_behind |= slot.clock_is_behind.load();
    });

    const UnixTime reach = wall_time() + greatest_lead();
    Row row;
    row.add(BoolGetDatum(unleased <= reach));
    if (server.raised_in != InvalidOid)
        row.add_text("snowflake_ceiling").add_text(regression_remedy(server.raised_in));
    else if (latest <= reach)
        row.add_text(nullptr).add_text(nullptr);
    else if (clock_is_behind)
        row.add_text("clock").add_text(regression_remedy(InvalidOid));
    else
        row.add_text(server.failover_floor + ceiling_lead > reach ? "failover" : "other")
            .add_text("Wait for the clock to catch up.");
    return row.to_datum(fcinfo);
}

} // namespace snowflake
