// The SQL functions that use the Snowflake generator.

#include "layouts/checks.h"
#include "server/id_stream.h"
#include "snowflake/generator.h"

using namespace snowflake;

SQL_FUNCTION(nextval)
{
    PG_RETURN_INT64(snowflake_generator.next(call_site(fcinfo), layout_argument(fcinfo, 0)));
}

SQL_FUNCTION(ids)
{
    const Layout &layout = layout_argument(fcinfo, 1);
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
    snowflake_generator.advance(layout, id_argument(fcinfo, 0, &layout));
    PG_RETURN_VOID();
}

SQL_FUNCTION(rewind)
{
    snowflake_generator.rewind();
    PG_RETURN_VOID();
}
