// The list of hosts puts these URLs outside RFC 3986, and so beyond the usual URL libraries.
// Nothing here uses <cctype>, whose answers depend on the database's locale.
#include "stores/adapters/url.h"

#include <arpa/inet.h>

#include <algorithm>
#include <charconv>

#include "core/text.h"

namespace snowflake
{
namespace
{

constexpr std::size_t max_url_bytes = 1024;
constexpr std::string_view scheme_end = "://";
constexpr auto npos = std::string_view::npos;

// These are libpq's. No other store takes a secret as a parameter.
constexpr std::string_view secret_parameters[] = {"password", "sslpassword", "oauth_client_secret",
                                                  "scram_client_key", "scram_server_key"};

bool is_control(char c)
{
    return static_cast<unsigned char>(c) < ' ' || c == '\x7f';
}

std::string lower_case(std::string_view text)
{
    std::string result(text);
    std::transform(result.begin(), result.end(), result.begin(), to_lower);
    return result;
}

// Whether all of `text` is a number, which then goes to `number`.
bool parse_number(std::string_view text, int base, unsigned &number)
{
    const char *end = text.data() + text.size();
    const auto result = std::from_chars(text.data(), end, number, base);
    return result.ec == std::errc() && result.ptr == end;
}

// Removes the first `separator` and all that follows from `text`, and returns what followed.
std::string_view cut_tail(std::string_view &text, char separator)
{
    const auto at = text.find(separator);
    const auto tail = at == npos ? std::string_view() : text.substr(at + 1);
    text = text.substr(0, at);
    return tail;
}

std::string percent_decode(std::string_view text)
{
    std::string result;
    for (std::size_t i = 0; i < text.size(); i++) {
        if (text[i] != '%') {
            result += text[i];
            continue;
        }
        // A zero byte would cut the part short in a client library.
        unsigned byte = 0;
        if (text.size() - i < 3 || !parse_number(text.substr(i + 1, 2), 16, byte) || byte == 0)
            throw BadUrl("The URL has a \"%\" that is not followed by a code from 01 to FF.");
        result += static_cast<char>(byte);
        i += 2;
    }
    return result;
}

Endpoint parse_endpoint(std::string_view text, int default_port)
{
    if (!text.empty() && text.front() == '[') {
        const bool closed = text.find(']') != npos;
        auto rest = cut_tail(text, ']');
        const auto port = cut_tail(rest, ':');
        std::string host(text.substr(1));
        in6_addr address{};
        if (!closed || !rest.empty() || inet_pton(AF_INET6, host.c_str(), &address) != 1)
            throw BadUrl("The URL has an invalid IPv6 address.");
        return {std::move(host), parse_port(port, default_port)};
    }

    const auto port = cut_tail(text, ':');
    std::string host = percent_decode(text);
    if (host.empty())
        throw BadUrl("The URL lacks a host.");
    if (lower_case(host).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-_") != npos)
        throw BadUrl("The URL has an invalid host name.");
    return {std::move(host), parse_port(port, default_port)};
}

// Two spellings of a path must not name two sets of records, so extra slashes are dropped.
std::string parse_path(std::string_view text)
{
    const std::string decoded = percent_decode(text);
    std::string path;
    for (const auto part : split(decoded, '/')) {
        if (part == "." || part == ".." || std::any_of(part.begin(), part.end(), is_control))
            throw BadUrl("The URL's path has a \".\" or \"..\" part, or a control character.");
        if (!part.empty())
            path.append("/").append(part);
    }
    return path;
}

std::map<std::string, std::string> parse_parameters(std::string_view text)
{
    std::map<std::string, std::string> parameters;
    if (text.empty())
        return parameters;
    for (auto name : split(text, '&')) {
        const auto value = cut_tail(name, '=');
        if (name.empty() || value.empty())
            throw BadUrl("The URL has a parameter that is not of the form name=value.");
        if (!parameters.emplace(percent_decode(name), percent_decode(value)).second)
            throw BadUrl("The URL gives a parameter twice.");
    }
    return parameters;
}

// libpq decodes a parameter's name, and may trim it.
bool names_secret(std::string_view name)
{
    try {
        const std::string plain = lower_case(trim(percent_decode(name)));
        return std::count(std::begin(secret_parameters), std::end(secret_parameters), plain) != 0;
    } catch (const BadUrl &) {
        return false;
    }
}

// Whether the text has libpq's other form, "host=db1 port=5432".
bool is_keyword_list(std::string_view text)
{
    const std::string_view name = trim(text.substr(0, text.find('=')));
    return text.find('=') != npos && text.find(scheme_end) == npos && !name.empty() &&
           lower_case(name).find_first_not_of("abcdefghijklmnopqrstuvwxyz_") == npos;
}

// The port tells which store a bare "host:port" is meant to be.
[[noreturn]] void refuse_without_scheme(std::string_view text)
{
    constexpr std::pair<std::string_view, const char *> usual_ports[] = {
        {":5432", "postgresql"}, {":2379", "etcd"}, {":2181", "zookeeper"}, {":6379", "redis"}};
    const std::string problem = "The URL lacks a scheme. Begin it with ";
    for (const auto &[port, scheme] : usual_ports)
        if (text.find(port) != npos)
            throw BadUrl(problem + scheme + "://.");
    throw BadUrl(problem + "postgresql://, etcd://, zookeeper:// or redis://.");
}

// `rest` is what follows the scheme.
std::string without_spaces_between_hosts(std::string_view rest)
{
    std::string result(rest.substr(0, rest.find('@') + 1));
    rest.remove_prefix(result.size());
    for (const auto host : split(take_until(rest, "/?"), ','))
        result.append(trim(host)).append(",");
    result.pop_back();
    return result.append(rest);
}

} // namespace

std::string Endpoint::name() const
{
    return (host.find(':') == npos ? host : "[" + host + "]") + ":" + std::to_string(port);
}

void Url::override_login(const std::string &new_user, const std::string &new_password)
{
    if (!new_user.empty())
        user = new_user;
    if (!new_password.empty())
        password = new_password;
}

std::string normalize_url(std::string_view text)
{
    if (text.size() > max_url_bytes)
        throw BadUrl("The URL is longer than " + std::to_string(max_url_bytes) + " bytes.");

    // trim() would also remove a form feed or a vertical tab, which are refused below as control
    // characters.
    constexpr std::string_view blanks = " \t\r\n";
    skip_any_of(text, blanks);
    text = text.substr(0, text.find_last_not_of(blanks) + 1);
    if (std::any_of(text.begin(), text.end(), is_control))
        throw BadUrl("The URL has a control character.");

    if (!text.empty() && (text.front() == '"' || text.front() == '\''))
        throw BadUrl("The URL has quotes of its own. Leave them out.");
    if (is_keyword_list(text))
        return std::string(text);

    const auto scheme_size = text.find(scheme_end);
    if (scheme_size == npos)
        refuse_without_scheme(text);

    // A password with a bare "@", "/" or "?" would spill into the host or the path, and from there
    // into error messages.
    const auto rest = text.substr(scheme_size + scheme_end.size());
    if (const auto at = rest.rfind('@'); at != npos && rest.find_first_of("@/?") != at)
        throw BadUrl("The URL has a misplaced \"@\". Write \"@\" as %40, and in a user name or "
                     "password write \"/\" as %2F and \"?\" as %3F.");

    const auto hosts = rest.substr(0, rest.find_first_of("/?"));
    if (hosts.find(',') != npos && rest.find(scheme_end) == hosts.size() - 1)
        throw BadUrl("The URL has a scheme for each host. Write it once, as in etcd://e1,e2,e3.");

    return lower_case(text.substr(0, scheme_size))
        .append(scheme_end)
        .append(without_spaces_between_hosts(rest));
}

std::string url_scheme(std::string_view url)
{
    return std::string(is_keyword_list(url) ? "postgresql" : url.substr(0, url.find(scheme_end)));
}

Url parse_url(std::string_view url, int default_port)
{
    Url result;
    result.scheme = url_scheme(url);
    url.remove_prefix(result.scheme.size() + scheme_end.size());
    result.parameters = parse_parameters(cut_tail(url, '?'));
    result.path = parse_path(cut_tail(url, '/'));
    if (url.find('@') != npos) {
        auto login = url;
        url = cut_tail(login, '@');
        result.password = percent_decode(cut_tail(login, ':'));
        result.user = percent_decode(login);
    }
    for (const auto endpoint : split(url, ','))
        result.endpoints.push_back(parse_endpoint(endpoint, default_port));
    return result;
}

int parse_port(std::string_view text, int default_port)
{
    if (text.empty())
        return default_port;
    unsigned port = 0;
    if (!parse_number(text, 10, port) || port == 0 || port > 65535)
        throw BadUrl("The URL has a port that is not a number from 1 to 65535.");
    return static_cast<int>(port);
}

std::optional<TlsFiles> tls_files_of(const Url &url, const std::string &tls_scheme)
{
    if (url.scheme != tls_scheme) {
        if (!url.parameters.empty())
            throw BadUrl("The URL's scheme takes no parameters. For TLS, use " + tls_scheme +
                         "://.");
        return std::nullopt;
    }

    TlsFiles files;
    for (const auto &[name, value] : url.parameters) {
        if (name == "cacert")
            files.authority = value;
        else if (name == "cert")
            files.certificate = value;
        else if (name == "key")
            files.key = value;
        else
            throw BadUrl("The URL's scheme takes only the parameters cacert, cert and key. It "
                         "always uses TLS, and checks the server's certificate and name.");
    }
    if (!files.key.empty() && files.certificate.empty())
        throw BadUrl("The URL gives key without cert.");
    return files;
}

bool has_password(std::string_view text)
{
    // A parameter counts after any separator. After a wrong one, as in "/db&password=p", it would
    // become a part of a database's or a host's name, which errors quote.
    const bool is_url = !is_keyword_list(text);
    for (auto rest = text; rest.find('=') != npos;) {
        auto name = rest;
        rest = cut_tail(name, '=');
        name = trim(name);
        name.remove_prefix(name.find_last_of(" \t\r\n';,?&") + 1);

        // An empty value is no secret, but neither does it undo an earlier one.
        const bool is_empty = rest.empty() || (is_url && rest.front() == '&');
        if (names_secret(name) && !is_empty)
            return true;
    }
    if (!is_url)
        return false;

    // The widest stretch that could be "user:password", in case an "@" was not encoded.
    std::string_view login = text.substr(0, text.find('@') == npos ? 0 : text.rfind('@'));
    if (const auto scheme_size = login.find(scheme_end); scheme_size != npos)
        login.remove_prefix(scheme_size + scheme_end.size());
    return !cut_tail(login, ':').empty();
}

std::vector<std::string_view> split(std::string_view text, char separator)
{
    std::vector<std::string_view> pieces;
    while (text.find(separator) != npos) {
        auto piece = text;
        text = cut_tail(piece, separator);
        pieces.push_back(piece);
    }
    pieces.push_back(text);
    return pieces;
}

} // namespace snowflake
