// How the etcd adapter reaches etcd's gateway: libcurl, made to wait through a Deadline.
#pragma once

#include <curl/curl.h>

#include <memory>
#include <string>
#include <string_view>

#include "core/store.h"
#include "stores/adapters/url.h"

namespace snowflake
{

struct HttpResponse {
    long status = 0;
    std::string body;
};

// Keeps one connection to a numeric `address` of `origin`, which is "http://host:port" or
// "https://host:port". Failures throw LinkError, and after one the client is only destroyed.
class HttpClient
{
public:
    HttpClient(std::string origin, const Endpoint &address, const TlsFiles &files);
    HttpClient(const HttpClient &) = delete;
    HttpClient &operator=(const HttpClient &) = delete;
    ~HttpClient();

    // For every later request. `line` is "Name: value".
    void add_header(const std::string &line);

    // libcurl replaces a connection that the server has closed between two requests.
    long connections_made() const { return connections_made_; }

    HttpResponse get(const std::string &path, Deadline &deadline);

    // The body is sent at most once.
    HttpResponse post(const std::string &path, std::string body, Deadline &deadline);

private:
    using List = std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)>;

    template <typename Value>
    void set(CURLoption option, Value value);
    void append(CURLoption option, List &list, const std::string &line);
    HttpResponse request(const std::string &path, Deadline &deadline);
    CURLcode transfer(Deadline &deadline);

    static std::size_t on_send(char *buffer, std::size_t, std::size_t size, void *self) noexcept;
    static std::size_t on_receive(char *data, std::size_t, std::size_t size, void *self) noexcept;
    static int on_socket(CURL *, curl_socket_t socket, int what, void *self, void *) noexcept;

    // libcurl points to these until its handles are gone, so they are declared before the handles.
    std::string origin_;
    std::string unsent_;
    std::string received_;
    curl_socket_t socket_ = CURL_SOCKET_BAD;
    int events_ = 0; // the Deadline events that are awaited on it
    long connections_made_ = 0;
    char error_[CURL_ERROR_SIZE] = "";
    List headers_{nullptr, curl_slist_free_all};
    List address_{nullptr, curl_slist_free_all};

    std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)> multi_{nullptr, curl_multi_cleanup};
    std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> easy_{nullptr, curl_easy_cleanup};
};

// Base64 with padding (RFC 4648), in which the gateway carries keys and values.
std::string base64_encode(std::string_view bytes);

// Throws std::invalid_argument on a character outside the alphabet.
std::string base64_decode(std::string_view text);

} // namespace snowflake
