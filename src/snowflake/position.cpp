#include "snowflake/position.h"

#include "core/iso_time.h"
#include "core/tick_counter.h"
#include "pg/catalog.h"
#include "pg/transaction.h"
#include "sequence/durability.h"
#include "snowflake/database_ceiling.h"
#include "snowflake/generator.h"
#include "snowflake/layout_type.h"
#include "snowflake/server_ceiling.h"

namespace snowflake
{

static Oid ceiling_sequence()
{
    return extension_relation(install_schema(), ceiling_sequence_name);
}

int64 highest_possible_id(const Layout &layout)
{
    const UnixTime floor = read_database_ceiling(ceiling_sequence()).floor;
    const ServerBounds server = server_ceiling->bounds();
    const CounterSlot &slot = *local_counter(layout).slot;
    return layout.max_id_at(std::max({wall_time(), floor, server.floor, server.failover_floor,
                                      slot.floor.load(), slot.position()}));
}

bool is_within_reach(const Layout &layout, int64 id)
{
    if (id < 0)
        return true;
    const Tick tick = layout.decode(id).tick;
    // Allow at least one tick. Otherwise a value just above highest_possible_id() would be accepted
    // or refused by chance.
    const Millis reach = std::max(snowflake_settings().max_drift(), layout.unit());
    return tick < layout.last_tick() &&
           (layout.start_of(tick) - wall_time() <= reach || id <= highest_possible_id(layout));
}

void move_ids_above(const Layout &layout, int64 past_id)
{
    if (past_id < 0)
        return;
    distrust_snowflake_checks();
    const UnixTime tick_start = layout.start_of(layout.decode(past_id).tick);
    raise_database_ceiling(ceiling_sequence(), wall_time(), tick_start);
    server_ceiling->cover(wall_time(), tick_start);
    local_counter(layout).slot->counter.advance(past_id);
}

// As move_ids_above(), for any ID.
SQL_FUNCTION(advance)
{
    const Layout &layout = layout_argument(fcinfo, 1);
    const int64 past_id = id_argument(fcinfo, 0, &layout);
    require_writable("snowflake_advance()");
    const Tick tick = layout.decode(past_id).tick;
    if (tick == layout.last_tick())
        ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
                errmsg("ID %lld is in the last tick of layout \"%s\"",
                       static_cast<long long>(past_id), layout_name(layout).data()));

    if (layout.start_of(tick) - wall_time() > snowflake_settings().max_drift())
        ereport(WARNING,
                errmsg("ID %lld is further ahead of the clock than pg_snowflake.max_drift",
                       static_cast<long long>(past_id)),
                errdetail("After a restart, every layout goes on from %s, and until then the clock "
                          "counts as having gone back.",
                          format_iso_time(layout.start_of(tick)).data()),
                errhint("If the ID or the layout was wrong, see snowflake_rewind()."));
    move_ids_above(layout, past_id);
    PG_RETURN_VOID();
}

// Lowers the ceilings, floors and counters that are too far ahead of the clock.
SQL_FUNCTION(rewind)
{
    require_writable("snowflake_rewind()");
    distrust_snowflake_checks();

    // Wait for this database's transactions that have drawn an ID. Their statements rely on the
    // ceiling that they have read.
    const Oid sequence = ceiling_sequence();
    LockRelationOid(sequence, ExclusiveLock);

    // IDs from before the clock jumped can legitimately be this far ahead, and must not come again.
    const Millis failover_lead = server_ceiling->bounds().failover_lead;
    const Millis lead = std::max(ordinary_lead(snowflake_settings().max_drift()), failover_lead);
    const UnixTime now = wall_time();
    const UnixTime limit = now + lead;
    server_ceiling->rewind(limit);
    const XLogRecPtr lowered = rewind_database_ceilings(sequence, limit);
    counter_table->rewind(limit, now);
    await_durable(lowered);
    PG_RETURN_VOID();
}

} // namespace snowflake
