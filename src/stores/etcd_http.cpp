#include "stores/etcd_http.h"

#include <csignal>

#include "stores/waiting.h"

namespace snowflake
{
namespace
{

using std::chrono::milliseconds;

constexpr std::size_t max_response_bytes = 1 << 20;

// A Deadline watches one socket. While libcurl has several, as when it tries IPv6 and IPv4 at once,
// the others are looked at this often.
constexpr milliseconds poll_interval(10);

// libcurl resolves names in threads, which inherit the signal mask of their creator. The process's
// signal handlers must run in the main thread only.
class SignalsBlocked
{
public:
    SignalsBlocked()
    {
        sigset_t all;
        sigfillset(&all);
        pthread_sigmask(SIG_BLOCK, &all, &saved_);
    }
    SignalsBlocked(const SignalsBlocked &) = delete;
    SignalsBlocked &operator=(const SignalsBlocked &) = delete;
    ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &saved_, nullptr); }

private:
    sigset_t saved_{};
};

void check(CURLcode code)
{
    if (code != CURLE_OK)
        throw LinkError(curl_easy_strerror(code));
}

void check(CURLMcode code)
{
    if (code != CURLM_OK)
        throw LinkError(curl_multi_strerror(code));
}

} // namespace

template <typename Value>
void HttpClient::set(CURLoption option, Value value)
{
    check(curl_easy_setopt(easy_.get(), option, value));
}

HttpClient::HttpClient(std::string origin, const TlsFiles &files) : origin_(std::move(origin))
{
    static const CURLcode initialized = curl_global_init(CURL_GLOBAL_DEFAULT);
    check(initialized);
    multi_.reset(curl_multi_init());
    easy_.reset(curl_easy_init());
    if (!multi_ || !easy_)
        throw std::bad_alloc();

    check(curl_multi_setopt(multi_.get(), CURLMOPT_SOCKETFUNCTION, on_socket));
    check(curl_multi_setopt(multi_.get(), CURLMOPT_SOCKETDATA, this));
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_PROXY, ""); // overrides the environment
    set(CURLOPT_HTTP_VERSION, static_cast<long>(CURL_HTTP_VERSION_1_1));
    set(CURLOPT_ERRORBUFFER, error_);
    set(CURLOPT_WRITEFUNCTION, on_receive);
    set(CURLOPT_WRITEDATA, this);

    // When a reused connection dies before the reply, libcurl sends the request again by itself.
    // It cannot if the body comes from a callback and there is no way to rewind.
    set(CURLOPT_POST, 1L);
    set(CURLOPT_READFUNCTION, on_send);
    set(CURLOPT_READDATA, this);
    add_header("Content-Type: application/json");
    add_header("Expect:");

    if (!files.authority.empty()) {
        set(CURLOPT_CAINFO, files.authority.c_str());
        set(CURLOPT_CAPATH, static_cast<const char *>(nullptr)); // trust no one else
    }
    if (!files.certificate.empty()) {
        set(CURLOPT_SSLCERT, files.certificate.c_str());
        set(CURLOPT_KEYPASSWD, ""); // never prompt for one
    }
    if (!files.key.empty())
        set(CURLOPT_SSLKEY, files.key.c_str());
}

HttpClient::~HttpClient()
{
    curl_multi_remove_handle(multi_.get(), easy_.get());
}

void HttpClient::add_header(const std::string &line)
{
    curl_slist *list = curl_slist_append(headers_.get(), line.c_str());
    if (list == nullptr)
        throw std::bad_alloc();
    if (!headers_)
        headers_.reset(list);
    set(CURLOPT_HTTPHEADER, list);
}

HttpResponse HttpClient::post(const std::string &path, std::string body, Deadline &deadline)
{
    unsent_ = std::move(body);
    received_.clear();
    set(CURLOPT_URL, (origin_ + path).c_str());
    set(CURLOPT_POSTFIELDSIZE, static_cast<long>(unsent_.size()));

    const CURLcode result = transfer(deadline);
    if (result == CURLE_SEND_FAIL_REWIND)
        throw LinkError("the connection was lost before the reply");
    if (result != CURLE_OK)
        throw LinkError(*error_ != '\0' ? error_ : curl_easy_strerror(result));

    HttpResponse response{0, received_};
    check(curl_easy_getinfo(easy_.get(), CURLINFO_RESPONSE_CODE, &response.status));
    return response;
}

CURLcode HttpClient::transfer(Deadline &deadline)
{
    check(curl_multi_add_handle(multi_.get(), easy_.get()));
    for (;;) {
        advance(CURL_SOCKET_TIMEOUT);
        // A copy, because libcurl changes the map as it goes.
        for (const auto &[socket, events] : std::map(sockets_))
            advance(socket);

        int queued = 0;
        if (const CURLMsg *done = curl_multi_info_read(multi_.get(), &queued)) {
            const CURLcode result = done->data.result;
            check(curl_multi_remove_handle(multi_.get(), easy_.get()));
            return result;
        }
        wait(deadline);
    }
}

void HttpClient::wait(Deadline &deadline)
{
    long timer = -1;
    check(curl_multi_timeout(multi_.get(), &timer));
    auto limit = timer < 0 ? milliseconds::max() : milliseconds(timer);
    if (sockets_.size() != 1)
        limit = std::min(limit, poll_interval);

    if (sockets_.empty())
        wait_or_throw(deadline, -1, 0, limit);
    else
        wait_or_throw(deadline, sockets_.begin()->first, sockets_.begin()->second, limit);
}

// Given no events, libcurl finds out for itself what the socket is ready for.
void HttpClient::advance(curl_socket_t socket)
{
    const SignalsBlocked blocked;
    int running = 0;
    check(curl_multi_socket_action(multi_.get(), socket, 0, &running));
}

std::size_t HttpClient::on_send(char *buffer, std::size_t, std::size_t size, void *self) noexcept
{
    std::string &unsent = static_cast<HttpClient *>(self)->unsent_;
    size = std::min(size, unsent.size());
    std::copy_n(unsent.begin(), size, buffer);
    unsent.erase(unsent.begin(), unsent.begin() + static_cast<std::ptrdiff_t>(size));
    return size;
}

// A short count fails the transfer.
std::size_t HttpClient::on_receive(char *data, std::size_t, std::size_t size, void *self) noexcept
{
    std::string &received = static_cast<HttpClient *>(self)->received_;
    try {
        return received.append(data, size).size() <= max_response_bytes ? size : 0;
    } catch (const std::exception &) {
        return 0;
    }
}

int HttpClient::on_socket(CURL *, curl_socket_t socket, int what, void *self, void *) noexcept
{
    auto &sockets = static_cast<HttpClient *>(self)->sockets_;
    try {
        if (what == CURL_POLL_REMOVE || what == CURL_POLL_NONE)
            sockets.erase(socket);
        else
            sockets[socket] = ((what & CURL_POLL_IN) != 0 ? Deadline::readable : 0) |
                              ((what & CURL_POLL_OUT) != 0 ? Deadline::writable : 0);
        return 0;
    } catch (const std::exception &) {
        return -1;
    }
}

} // namespace snowflake
