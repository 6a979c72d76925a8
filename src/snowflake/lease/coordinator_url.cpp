#include "snowflake/lease/coordinator_url.h"

#include "core/text.h"
#include "core/url_secrets.h"
#include "stores/store_call.h"

namespace snowflake
{
namespace
{

// The adapters' module may fail to load, and an error in a check hook would end the postmaster.
UrlReport report_without_error(const char *url)
{
    MemoryContext context = CurrentMemoryContext;
    UrlReport report{};
    PG_TRY();
    {
        report = report_on_url(url);
    }
    PG_CATCH();
    {
        MemoryContextSwitchTo(context);
        report = {psprintf("The URL could not be checked: %s.", CopyErrorData()->message), false,
                  false, false};
        FlushErrorState();
    }
    PG_END_TRY();
    return report;
}

} // namespace

bool check_coordinator_url(char **value, void **extra, GucSource /*source*/)
{
    if (trim(*value).empty())
        return true;

    const UrlReport url = report_without_error(*value);
    if (url.problem != nullptr || !url.can_hold_leases) {
        // The standard message would repeat the value.
        GUC_check_errmsg("invalid value for parameter \"%s\"", coordinator_setting);
        GUC_check_errdetail("%s",
                            url.problem != nullptr
                                ? url.problem
                                : "Redis cannot lease worker ids: its failover loses writes.");
        GUC_check_errhint("Use a postgresql://, etcd://, etcds:// or zookeeper:// URL.");
        return false;
    }

    const size_t size = strlen(*value) + 1;
    *extra = allocate_for_setting(size);
    if (*extra == nullptr)
        return false;
    memcpy(*extra, *value, size);
    mask_passwords(*value);
    return true;
}

} // namespace snowflake
