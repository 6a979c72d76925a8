// Store URLs: scheme://[user[:password]@]host[:port][,host[:port]...][/path][?name=value&...]
#pragma once

#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace snowflake
{

// The message is a sentence that quotes no part of the URL, for any part may be a password that
// was mistyped.
class BadUrl : public std::runtime_error
{
public:
    using std::runtime_error::runtime_error;
};

struct Endpoint {
    std::string host; // an IPv6 address has no brackets
    int port = 0;

    // For libpq, a host can be the folder of a Unix socket, or an abstract one.
    bool is_unix_socket() const { return host[0] == '/' || host[0] == '@'; }

    // "host:port", as in a URL.
    std::string name() const;
};

// Every part is percent-decoded.
struct Url {
    std::string scheme;
    std::string user;
    std::string password;
    std::vector<Endpoint> endpoints; // never empty
    std::string path;                // empty, or "/a/b" without a final slash
    std::map<std::string, std::string> parameters;

    // Each argument that is not empty replaces the URL's own.
    void override_login(const std::string &new_user, const std::string &new_password);
};

// PEM files. An empty name means the system's authorities, no client certificate, and a key that
// is in the certificate's file.
struct TlsFiles {
    std::string authority;
    std::string certificate;
    std::string key;
};

constexpr const char *remedy_for_certificate =
    "In the URL, name the host as its certificate does, and give the certificate's authority in "
    "the parameter cacert.";

// Applies the rules that hold for every scheme, and returns the URL without spaces around it or its
// hosts, and with its scheme in lower case. libpq's "host=db1 port=5432" counts as a URL of the
// scheme postgresql. Throws BadUrl.
std::string normalize_url(std::string_view text);

// These take the result of normalize_url. parse_url throws BadUrl.
std::string url_scheme(std::string_view url);
Url parse_url(std::string_view url, int default_port);

// The port in `text`, or `default_port` if that is empty. Throws BadUrl.
int parse_port(std::string_view text, int default_port);

// None unless the URL has its store's `tls_scheme`. Throws BadUrl for any other parameter than the
// files, so no request for TLS is ever ignored.
std::optional<TlsFiles> tls_files_of(const Url &url, const std::string &tls_scheme);

// Whether the text has a password or another secret, in any position. It may be malformed.
bool has_password(std::string_view text);

// The pieces between separators, empty ones included: there is always at least one.
std::vector<std::string_view> split(std::string_view text, char separator);

} // namespace snowflake
