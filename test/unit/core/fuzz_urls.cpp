// libFuzzer target: a URL reads back the same from its parts, and its password is always noticed
// and never shown. No route is ever taken, so nothing resolves a name or connects.

#include <libpq-fe.h>

#include <utility>

#include "fuzzing.h"
#include "stores/adapters/link.h"
#include "stores/adapters/url.h"

using namespace snowflake;

namespace
{

constexpr auto npos = std::string::npos;

std::optional<Url> parsed(const std::string &text)
{
    try {
        const std::string url = normalize_url(text);
        return url.find("://") == npos ? std::nullopt : std::optional{parse_url(url, 99)};
    } catch (const BadUrl &) {
        return std::nullopt;
    }
}

std::string encoded(const std::string &part)
{
    constexpr std::string_view digits = "0123456789ABCDEF";
    std::string text;
    for (const unsigned char c : part)
        text += {'%', digits[c / 16], digits[c % 16]};
    return text;
}

std::string text_of(const Url &url)
{
    std::string text = url.scheme + "://" + encoded(url.user) + ":" + encoded(url.password);
    char separator = '@';
    for (const Endpoint &endpoint : url.endpoints)
        text += std::exchange(separator, ',') + endpoint.name();
    text += "/" + encoded(url.path);
    separator = '?';
    for (const auto &[name, value] : url.parameters)
        text += std::exchange(separator, '&') + encoded(name) + "=" + encoded(value);
    return text;
}

void check_parts(const std::string &text)
{
    const auto url = parsed(text);
    if (!url)
        return;
    require(!url->endpoints.empty());
    for (const Endpoint &endpoint : url->endpoints)
        require(!endpoint.host.empty() && endpoint.port >= 1 && endpoint.port <= 65535);
    for (const char *detour : {"//", "/./", "/../"})
        require((url->path + "/").find(detour) == npos);

    // The encoded text can be too long for normalize_url().
    const std::string spelled = text_of(*url);
    require(spelled.find("%00", url->scheme.size()) == npos);
    require(text_of(parse_url(spelled, 98)) == spelled);

    const std::string normal = normalize_url(text);
    require(normalize_url(normal) == normal);
    require(has_password(text) || url->password.empty());
}

// What libpq itself would not display.
std::string libpq_secrets(const std::string &url)
{
    std::string secrets;
    PQconninfoOption *options = PQconninfoParse(url.c_str(), nullptr);
    for (const auto *option = options; option != nullptr && option->keyword != nullptr; option++)
        if (option->val != nullptr && *option->dispchar == '*')
            secrets += option->val;
    PQconninfoFree(options);
    return secrets;
}

void check_facts(const std::string &text)
{
    const UrlFacts facts = inspect_url(text);
    require(facts.problem.find("hunter2") == npos);
    if (!facts.problem.empty() || !facts.missing_package.empty())
        return;
    const std::string url = normalize_url(text);
    require(facts.has_password || libpq_secrets(url).empty());
}

// A password that should have been encoded may make the URL unusable, but must not leak from it.
void check_as_password(const std::string &text)
{
    require(has_password("etcd://u:x" + text + "@h/p"));
    require(has_password("postgresql://h:1/db?password=x" + text + "&port=2"));

    if (const auto url = parsed("etcd://u:" + text + "@h/p"))
        require(url->endpoints.size() == 1 && url->endpoints[0].host == "h" && url->path == "/p");
    if (const std::string url = "postgresql://u:" + text + "@h"; inspect_url(url).problem.empty()) {
        const auto routes = postgresql_service({url, {}, {}, false}).routes;
        require(routes.size() == 1 && routes[0].name == "h:5432");
    }
}

void check_after_password(const std::string &text)
{
    for (const char *start : {"postgresql://u:hunter2@h", "postgresql://h?password=hunter2"})
        require(inspect_url(start + text).has_password);
}

} // namespace

void check_input(std::string_view text)
{
    check_parts(std::string{text});
    check_facts(std::string{text});

    // A setting ends at a zero byte.
    const std::string setting{text.substr(0, text.find('\0'))};
    check_as_password(setting);
    check_after_password(setting);
}
