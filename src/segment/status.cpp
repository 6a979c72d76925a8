// The functions behind the view segment_status.

#include "pg/row.h"
#include "segment/slot_directory.h"
#include "segment/standbys.h"

using namespace snowflake;

SQL_FUNCTION(segment_status)
{
    begin_table(fcinfo);
    for (int index = 0; index < SlotDirectory::capacity(); ++index) {
        const auto [key, slot] = SlotDirectory::lock_at(index, LW_SHARED);
        if (database_of(key) != MyDatabaseId) {
            slot.header.unlock();
            continue;
        }

        Row row;
        row.add(ObjectIdGetDatum(static_cast<Oid>(key)))
            .add(ObjectIdGetDatum(slot.seen.file))
            .add_bigint(slot.seen.last_value)
            .add_bigint(slot.range_size)
            .add_bigint(slot.ranges.values_left())
            .add_bigint(slot.refills)
            .add_bigint(slot.stalls);
        slot.header.unlock();
        row.append_to_table(fcinfo);
    }
    return 0;
}

SQL_FUNCTION(segment_cache_usage)
{
    SlotDirectory::free_slots_of_dropped_databases();
    const CacheUsage usage = slot_directory->usage();
    return Row{}
        .add_bigint(usage.entries)
        .add_bigint(usage.bytes)
        .add_bigint(usage.evictions)
        .add(BoolGetDatum(usage.is_evicting))
        .to_datum(fcinfo);
}

SQL_FUNCTION(segment_standbys)
{
    // Called for its side effect: it publishes a reloaded min_standbys to waiting backends that
    // cannot read the configuration themselves.
    standbys->minimum();
    PG_RETURN_INT32(standbys->poll());
}

SQL_FUNCTION(segment_waits)
{
    begin_table(fcinfo);
    for (int index = 0; index < MaxBackends; ++index) {
        if (const SlotKey key = standbys->awaited_by(index); database_of(key) == MyDatabaseId)
            Row{}
                .add(ObjectIdGetDatum(static_cast<Oid>(key)))
                .add(Int32GetDatum(ProcGlobal->allProcs[index].pid))
                .append_to_table(fcinfo);
    }
    return 0;
}
