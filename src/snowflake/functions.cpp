// The SQL functions that use the Snowflake generator.

#include "sequence/copy_batching.h"
#include "sequence/id_stream.h"
#include "snowflake/checks.h"
#include "snowflake/generator.h"
#include "snowflake/position.h"

using namespace snowflake;

namespace
{

// Not inlined, so that a warm call needs only a small stack frame.
pg_noinline Datum draw_with_checks(FunctionCallInfo fcinfo)
{
    CallSite &site = site_of_generator(fcinfo, 1);
    const Layout &layout = layout_argument(fcinfo, 0);
    refuse_shard_field(layout);
    PG_RETURN_INT64(snowflake_generator.next_with_checks(site, layout));
}

pg_noinline Datum draw_sharded_with_checks(FunctionCallInfo fcinfo)
{
    CallSite &site = site_of_generator(fcinfo, 2);
    const int64 shard = DatumGetInt64(required_argument(fcinfo, 0, "shard"));
    const Layout &layout = layout_argument(fcinfo, 1);
    require_shard_field(layout);
    check_field_fits(layout, "shard", layout.shard_bits, shard);
    snowflake_generator.next_with_checks(site, layout);
    PG_RETURN_INT64(snowflake_generator.add_shard(shard));
}

} // namespace

SQL_FUNCTION(nextval)
{
    if (const CallSite *site = warm_site(fcinfo);
        site != nullptr &&
        likely(layout_argument(fcinfo, 0) == SnowflakeGenerator::lane_at(*site).layout) &&
        snowflake_generator.take_ready_id(*site))
        PG_RETURN_INT64(snowflake_generator.last_id());
    return draw_with_checks(fcinfo);
}

SQL_FUNCTION(support)
{
    return replace_by_twin(fcinfo, "snowflake");
}

SQL_FUNCTION(sharded_id)
{
    if (const CallSite *site = warm_site(fcinfo); site != nullptr && likely(!PG_ARGISNULL(0))) {
        const int64 shard = PG_GETARG_INT64(0);
        const Layout &layout = layout_argument(fcinfo, 1);
        if (likely(layout == SnowflakeGenerator::lane_at(*site).layout) &&
            likely(shard >> layout.shard_bits == 0) && snowflake_generator.take_ready_id(*site))
            PG_RETURN_INT64(snowflake_generator.add_shard(shard));
    }
    return draw_sharded_with_checks(fcinfo);
}

SQL_FUNCTION(sharded_support)
{
    return replace_by_twin(fcinfo, "sharded");
}

SQL_FUNCTION(ids)
{
    const Layout &layout = layout_argument(fcinfo, 1);
    refuse_shard_field(layout);
    return stream_ids(
        fcinfo, 0,
        [&](CallSite &site, int64 count) { snowflake_generator.check_supply(site, layout, count); },
        [&](CallSite &site) { return snowflake_generator.next(site, layout); });
}

SQL_FUNCTION(currval)
{
    PG_RETURN_INT64(snowflake_generator.current());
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
