#include "leases/coordinator_url.h"

#include "core/text.h"
#include "store_access/store_call.h"

extern "C" {
#include "tcop/tcopprot.h"
}

namespace snowflake
{
namespace
{

emit_log_hook_type previous_log_hook;

// Overwrites with "*" whatever in `text` could be the password of a URL, even of a malformed one.
void mask_passwords(char *text)
{
    char *authority = strstr(text, "://");
    char *colon = strchr(authority != nullptr ? authority + 3 : text, ':');
    char *at = strrchr(text, '@');
    if (colon != nullptr && at != nullptr && colon < at)
        std::fill(colon + 1, at, '*');

    constexpr std::string_view parameter = "password=";
    for (char *found = text; (found = strcasestr(found, parameter.data())) != nullptr;) {
        found += parameter.size();
        std::fill_n(found, strcspn(found, "&"), '*');
    }
}

// In SQL, each half of the name can have any case, and quotes of its own.
bool names_setting(const char *text)
{
    const char *prefix = text != nullptr ? strcasestr(text, "pg_snowflake") : nullptr;
    return prefix != nullptr && strcasestr(prefix, "coordinator") != nullptr;
}

// An ordinary role must not keep a statement out of the log by naming the setting in a comment.
// It may have been granted ALTER SYSTEM, but that fails if another statement comes with it.
bool may_hide(const char *statement)
{
    constexpr std::string_view command = "ALTER SYSTEM";
    const char *is_superuser = GetConfigOption("is_superuser", true, false);
    return (is_superuser != nullptr && strcmp(is_superuser, "on") == 0) ||
           pg_strncasecmp(trim(statement).data(), command.data(), command.size()) == 0;
}

void mask_log_entry(ErrorData *entry)
{
    const char *statement = debug_query_string;
    if (statement != nullptr ? names_setting(statement) && may_hide(statement)
                             : names_setting(entry->message)) {
        entry->hide_stmt = true;
        if (entry->message != nullptr)
            mask_passwords(entry->message);
    }
    if (previous_log_hook != nullptr)
        previous_log_hook(entry);
}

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

bool check_coordinator_url(char **value, void **extra)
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

void mask_coordinator_in_log()
{
    previous_log_hook = emit_log_hook;
    emit_log_hook = mask_log_entry;
}

} // namespace snowflake
