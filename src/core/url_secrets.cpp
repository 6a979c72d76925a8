#include "core/url_secrets.h"

#include <algorithm>
#include <cstring>
#include <string_view>

namespace snowflake
{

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

} // namespace snowflake
