#include "snowflake/position.h"

#include "core/iso_time.h"
#include "core/tick_counter.h"
#include "pg/transaction.h"
#include "sequence/durability.h"
#include "sequence/standbys.h"
#include "sequence/takeover.h"
#include "snowflake/database_ceiling.h"
#include "snowflake/generator.h"
#include "snowflake/layout_type.h"
#include "snowflake/server_ceiling.h"

namespace snowflake
{

int64 highest_possible_id(const Layout &layout)
{
    const UnixTime floor = read_database_ceiling(ceiling_sequence()).floor;
    const ServerCeiling::Report server = server_ceiling->report();
    const CounterSlot &slot = *local_counter(layout).slot;
    return layout.max_id_at(std::max({wall_time(), floor, server.floor, server.failover_floor,
                                      slot.floor.load(), slot.position()}));
}

int64 shown_id(const Layout &layout)
{
    return layout.max_id_at(std::max(wall_time(), stored_database_ceiling(ceiling_sequence())));
}

bool is_passed(const Layout &layout, int64 value)
{
    return value < 0 || layout.decode(value).tick - 1 <= layout.decode(shown_id(layout)).tick;
}

std::optional<int64> last_before_rewound(const Layout &layout, int64 id)
{
    if (id < 0 || id > layout.max_id())
        return std::nullopt;
    const ServerCeiling::Report server = server_ceiling->report();
    const UnixTime time = layout.start_of(layout.decode(id).tick);
    for (const Span &span : server.used) {
        if (span.holds(time) && span.to > server.floor && span.from >= layout.epoch())
            return layout.max_id_at(span.from);
    }
    return std::nullopt;
}

bool is_within_takeover(const Layout &layout, int64 id)
{
    const Tick tick = layout.decode(id).tick;
    return tick < layout.last_tick() &&
           layout.start_of(tick) - wall_time() <=
               greatest_lead() + most_takeovers * max_clock_skew() + ceiling_lead;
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
    // With a database's own worker id, the counter keeps no order among the IDs of one tick.
    if (id_from_cluster(snowflake_settings()))
        past_id |= all_ones(layout.time_shift());
    distrust_snowflake_checks();
    const Oid sequence = ceiling_sequence();
    const UnixTime tick_start = layout.start_of(layout.decode(past_id).tick);
    uint32 rewinds = 0;
    do {
        rewinds = server_ceiling->rewinds();
        raise_database_ceiling(sequence, wall_time(), server_ceiling->advance(tick_start), rewinds);
        local_counter(layout).slot->counter.advance(past_id);
    } while (rewinds != server_ceiling->rewinds());
}

// The records that matter may be another backend's, but all have been flushed or are our last.
static void await_standbys()
{
    const XLogRecPtr lsn = std::max(XactLastRecEnd, flushed_lsn());
    await_durable(lsn);
    await_counted_standbys(lsn);
}

// As move_ids_above(), for any ID.
static void advance_ids(const Layout &layout, int64 past_id)
{
    require_writable("snowflake_advance()");
    const Tick tick = layout.decode(past_id).tick;
    if (tick == layout.last_tick())
        ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
                errmsg("ID %lld is in the last tick of layout \"%s\"",
                       static_cast<long long>(past_id), layout_name(layout).data()),
                errdetail("Going past it would use the layout up."),
                errhint("Pass the layout that the ID was generated with."));

    if (layout.start_of(tick) - wall_time() > snowflake_settings().max_drift())
        ereport(WARNING,
                errmsg("ID %lld is further ahead of the clock than pg_snowflake.max_drift",
                       static_cast<long long>(past_id)),
                errdetail("After a restart, every layout goes on from %s, and until then the clock "
                          "counts as having gone back.",
                          format_iso_time(layout.start_of(tick)).data()),
                errhint("If the ID or the layout was wrong, see snowflake_rewind()."));
    move_ids_above(layout, past_id);
    await_standbys();
}

// Whether an earlier rewind has done all that there is to do.
static bool is_rewound(UnixTime now)
{
    const ServerCeiling::Report server = server_ceiling->report();
    const UnixTime reach = now + greatest_lead() + ceiling_lead;
    return server.used.first_after(server.floor) &&
           server.ceiling <= std::max(reach, server.used.rewound_to());
}

static void rewind_ids()
{
    require_writable("snowflake_rewind()");
    distrust_snowflake_checks();

    // The first reading may void the skipped spans, and the second lowers the database's ceiling.
    const Oid sequence = ceiling_sequence();
    read_database_ceiling(sequence);
    if (!server_ceiling->rewind(ServerCeiling::Rewind::on_request) && !is_rewound(wall_time()))
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("cannot rewind Snowflake IDs to %s", format_iso_time(wall_time()).data()),
                errdetail("That time is in no span that this server has skipped since its last "
                          "takeover or change of worker id, so its IDs may have been issued."),
                errhint("If the clock is behind, correct it. IDs that are ahead of the clock stay "
                        "unique."));
    read_database_ceiling(sequence);
    await_standbys();
}

SQL_FUNCTION(advance)
{
    const Layout &layout = layout_argument(fcinfo, 1);
    advance_ids(layout, id_argument(fcinfo, 0, &layout));
    PG_RETURN_VOID();
}

SQL_FUNCTION(rewind)
{
    rewind_ids();
    PG_RETURN_VOID();
}

} // namespace snowflake
