// The SQL functions that use the Snowflake generator.

#include "layouts/checks.h"
#include "server/id_stream.h"
#include "snowflake/generator.h"

using namespace snowflake;

namespace
{

SnowflakeGenerator generator;

} // namespace

SQL_FUNCTION(nextval)
{
    PG_RETURN_INT64(generator.next(call_site(fcinfo), layout_argument(fcinfo, 0)));
}

SQL_FUNCTION(ids)
{
    const Layout &layout = layout_argument(fcinfo, 1);
    return stream_ids(
        fcinfo, 0,
        [&](CallSite &site, int64 count) { generator.check_supply(site, layout, count); },
        [&](CallSite &site) { return generator.next(site, layout); });
}

SQL_FUNCTION(currval)
{
    PG_RETURN_INT64(generator.current());
}

SQL_FUNCTION(advance)
{
    const Layout &layout = layout_argument(fcinfo, 1);
    generator.advance(fcinfo->flinfo->fn_oid, layout, id_argument(fcinfo, 0, &layout));
    PG_RETURN_VOID();
}

SQL_FUNCTION(rewind)
{
    generator.rewind(fcinfo->flinfo->fn_oid);
    PG_RETURN_VOID();
}
