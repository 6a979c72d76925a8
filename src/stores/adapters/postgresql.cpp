// The URL of a PostgreSQL store, which is libpq's.
#include <set>

#include "core/url_secrets.h"
#include "stores/adapters/postgresql_link.h"

namespace snowflake
{
namespace
{

constexpr int default_port = 5432;

Keywords parse_keywords(const std::string &url)
{
    // libpq's own message would quote the URL.
    const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> options(
        PQconninfoParse(url.c_str(), nullptr), PQconninfoFree);
    if (!options)
        throw BadUrl("The URL is not a connection URI that libpq accepts.");

    // Empty values stay, though libpq ignores them: "password=" can override a password that the
    // URL still shows.
    Keywords keywords;
    for (const PQconninfoOption *option = options.get(); option->keyword != nullptr; option++)
        if (option->val != nullptr)
            keywords[option->keyword] = option->val;
    return keywords;
}

UrlFacts inspect_keywords(const Keywords &keywords, const std::string &url)
{
    std::string masked = url;
    mask_passwords(masked.data());

    const std::set<std::string_view> secrets(secret_parameters.begin(), secret_parameters.end());
    const std::set<std::string_view> files = {"passfile", "service",   "servicefile",
                                              "sslcert",  "sslkey",    "sslrootcert",
                                              "sslcrl",   "sslcrldir", "sslkeylogfile"};
    UrlFacts facts;
    for (const auto &[name, value] : keywords) {
        facts.has_password |= secrets.count(name) != 0 && (!value.empty() || masked != url);
        facts.names_files |= files.count(name) != 0 && !value.empty();
    }
    return facts;
}

// One set of keywords for each host. Given the whole list, libpq would never leave a silent host.
std::vector<Keywords> split_by_host(Keywords keywords)
{
    const auto hosts = split(keywords["host"], ',');
    const auto addresses = split(keywords["hostaddr"], ',');
    const auto ports = split(keywords["port"], ',');
    const std::size_t count = std::max(hosts.size(), addresses.size());
    const auto fits = [count](const auto &list) {
        return list.size() == count || (list.size() == 1 && list[0].empty());
    };
    if (!fits(hosts) || !fits(addresses) || (ports.size() != count && ports.size() != 1))
        throw BadUrl("The URL's lists of hosts, addresses and ports differ in length.");

    std::vector<Keywords> result(count, keywords);
    for (std::size_t i = 0; i < count; i++) {
        const auto entry = [i](const auto &list) { return list[list.size() == 1 ? 0 : i]; };
        if (entry(hosts).empty() && entry(addresses).empty())
            throw BadUrl("The URL lacks a host.");
        result[i]["host"] = entry(hosts);
        result[i]["hostaddr"] = entry(addresses);
        result[i]["port"] = std::to_string(parse_port(entry(ports), default_port));
    }
    return result;
}

Route route_to(const Keywords &keywords, const StoreOptions &options)
{
    const std::string &host = keywords.at("host");
    const std::string &hostaddr = keywords.at("hostaddr");
    const int port = std::stoi(keywords.at("port"));

    // libpq keeps the host's name for the certificate and the password file.
    const auto connect = [=](const Endpoint &address, Deadline &deadline) {
        // libpq would look for a missing password in the files of the server's own account.
        if (options.require_password && options.password.empty())
            throw LinkError("a password is required, but none was given");
        Keywords at_address = keywords;
        if (!address.is_unix_socket())
            at_address["hostaddr"] = address.host;
        return connect_to_postgresql(at_address, options.require_password, options.allow_unsafe,
                                     deadline);
    };
    return {Endpoint{host.empty() ? hostaddr : host, port}.name(),
            {hostaddr.empty() ? host : hostaddr, port},
            connect};
}

} // namespace

Service postgresql_service(const StoreOptions &options)
{
    Keywords keywords = parse_keywords(options.url);
    Service service{inspect_keywords(keywords, options.url), {}, true};

    if (!options.user.empty())
        keywords["user"] = options.user;
    if (!options.password.empty())
        keywords["password"] = options.password;
    keywords["fallback_application_name"] = "pg_snowflake";
    keywords["target_session_attrs"] = "read-write"; // a standby's reads are stale

    for (const Keywords &host : split_by_host(keywords))
        service.routes.push_back(route_to(host, options));
    return service;
}

} // namespace snowflake
