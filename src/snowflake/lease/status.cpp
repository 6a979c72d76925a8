// The coordinator's columns of the view snowflake_status.

#include "pg/extension_objects.h"
#include "snowflake/worker_id.h"
#include "stores/health_table.h"

using namespace snowflake;

SQL_FUNCTION(coordinator_status)
{
    const bool shows = worker_source(snowflake_settings()) == WorkerSource::lease &&
                       may_call_own_function("snowflake_status_rows");
    Row row;
    (shows ? health_table->report(coordinator_id) : StoreReport{}).add_to(row, false);
    return row.to_datum(fcinfo);
}
