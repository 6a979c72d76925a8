// What this server has last seen of its stores. Nothing here connects to one.

#include "doctor/privilege.h"
#include "segment/remote/attachment.h"
#include "snowflake/lease/lease.h"
#include "snowflake/worker_id.h"

using namespace snowflake;

namespace
{

void add_store(FunctionCallInfo fcinfo, const char *server, const char *url, bool has_password,
               bool allows_unsafe, const StoreReport &report)
{
    const bool is_down = report.health.is_down();
    Row{}
        .add_text(server)
        .add_text(url)
        .add(BoolGetDatum(has_password))
        .add(BoolGetDatum(allows_unsafe))
        .add_text(!is_down                                    ? nullptr
                  : report.health.fault >= StoreFault::unsafe ? "refused"
                                                              : "down")
        .add_interval(is_down ? elapsed_since(report.health.failed_at) : Millis{0})
        .add_text(report.error)
        .add_text(is_down ? report.remedy : "")
        .add_text(report.warning)
        .append_to_table(fcinfo);
}

StoreReport report_of(const ServerProblem &problem)
{
    StoreReport report{};
    report.health.fault = StoreFault::unfit;
    strlcpy(report.error, problem.message, sizeof report.error);
    strlcpy(report.remedy, problem.hint != nullptr ? problem.hint : "", sizeof report.remedy);
    return report;
}

} // namespace

SQL_FUNCTION(store_reports)
{
    require_status_privilege();
    begin_table(fcinfo);

    // A URL with a password is refused, so neither kind of URL has one.
    if (worker_source(snowflake_settings()) == WorkerSource::lease) {
        const bool may_see_url = has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_SETTINGS);
        add_store(fcinfo, nullptr, may_see_url ? lease_settings.coordinator : nullptr,
                  !lease_settings.password_file.empty(), lease_settings.allow_unsafe,
                  health_table->report(coordinator_id));
    }

    Attachment attachment;
    foreach_oid(sequence, attached_sequences()) {
        CHECK_FOR_INTERRUPTS();
        ServerProblems problems{};
        if (!load_attachment(sequence, attachment, problems))
            continue;
        for (int index = 0; index < attachment.store_count; ++index) {
            const StoreAddress &store = attachment.stores[index];
            add_store(fcinfo, NameStr(store.server), store.url, store.password[0] != '\0',
                      store.allow_unsafe,
                      problems[index] ? report_of(problems[index])
                                      : health_table->report(store.id()));
        }
    }
    return 0;
}
