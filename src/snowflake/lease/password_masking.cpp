#include "snowflake/lease/password_masking.h"

#include "core/text.h"
#include "core/url_secrets.h"
#include "pg/compat.h"

extern "C" {
#include "tcop/tcopprot.h"
}

namespace snowflake
{
namespace
{

emit_log_hook_type previous_log_hook;

// In SQL, each half of the name can have any case, and quotes of its own.
bool names_setting(const char *text)
{
    const char *prefix = text != nullptr ? strcasestr(text, "pg_snowflake") : nullptr;
    return prefix != nullptr && strcasestr(prefix, "coordinator") != nullptr;
}

// Whether the statement may be kept out of the log. An ordinary role must not achieve that by
// naming the setting in a comment. Such a role may have been granted ALTER SYSTEM, which is safe to
// hide: it fails if another statement is sent with it.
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
            mask_possible_passwords(entry->message);
    }
    if (previous_log_hook != nullptr)
        previous_log_hook(entry);
}

} // namespace

void mask_coordinator_in_log()
{
    previous_log_hook = emit_log_hook;
    emit_log_hook = mask_log_entry;
}

} // namespace snowflake
