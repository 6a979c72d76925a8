// The stores' columns of the view segment_status.

#include "pg/extension_objects.h"
#include "segment/remote/attachment_table.h"
#include "segment/slot_directory.h"
#include "stores/health_table.h"

using namespace snowflake;

namespace
{

void add_stores_of(Oid relid, const RemoteState &remote, FunctionCallInfo fcinfo)
{
    Attachment attachment;
    ServerProblems problems{};
    if (!load_attachment(relid, attachment, problems))
        return;

    for (int index = 0; index < attachment.store_count; ++index) {
        const ServerProblem &problem = problems[index];
        StoreReport report{};
        if (problem)
            strlcpy(report.error, problem.message, sizeof report.error);
        else
            report = health_table->report(attachment.stores[index].id());

        Row row;
        row.add(ObjectIdGetDatum(relid)).add(Int32GetDatum(index));
        report.add_to(row, problem || remote.lacks_record(index));
        row.append_to_table(fcinfo);
    }
}

} // namespace

SQL_FUNCTION(segment_stores)
{
    begin_table(fcinfo);
    if (!may_call_own_function("segment_status_rows"))
        return 0;

    for (int index = 0; index < SlotDirectory::capacity(); ++index) {
        const auto [key, slot] = SlotDirectory::lock_at(index, LW_SHARED);
        const RemoteState remote = slot.remote;
        slot.header.unlock();
        if (database_of(key) == MyDatabaseId && remote.is_primed)
            add_stores_of(static_cast<Oid>(key), remote, fcinfo);
    }
    return 0;
}
