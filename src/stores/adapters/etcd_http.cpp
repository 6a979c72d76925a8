#include "stores/adapters/etcd_http.h"

#include <stdexcept>

#include "stores/adapters/link.h"

namespace snowflake
{
namespace
{

using std::chrono::milliseconds;

constexpr std::size_t max_response_bytes = 16 << 20;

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

// Given --listen-client-http-urls, etcd speaks only gRPC on its usual port. libcurl takes the first
// frame of that for a reply in HTTP/0.9.
LinkError error_for(CURLcode result, const char *message)
{
    switch (result) {
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_WEIRD_SERVER_REPLY:
        return LinkError("the port does not speak HTTP/1.1",
                         "If etcd runs with --listen-client-http-urls, put that option's port into "
                         "the URL. The port of --listen-client-urls then speaks only gRPC.");
    case CURLE_GOT_NOTHING: // a port with TLS closes a plain connection, or resets it
    case CURLE_RECV_ERROR:
    case CURLE_SEND_ERROR:
        return LinkError(message,
                         "Check that etcd runs, and that the URL has etcds:// if the port "
                         "uses TLS. If etcd has --listen-client-http-urls, use that port.");
    case CURLE_PEER_FAILED_VERIFICATION:
        return LinkError(message, remedy_for_certificate);
    case CURLE_SEND_FAIL_REWIND:
        return LinkError("the connection was lost before the reply");
    default:
        return LinkError(message);
    }
}

constexpr std::string_view alphabet =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

} // namespace

template <typename Value>
void HttpClient::set(CURLoption option, Value value)
{
    check(curl_easy_setopt(easy_.get(), option, value));
}

HttpClient::HttpClient(std::string origin, const Endpoint &address, const TlsFiles &files)
    : origin_(std::move(origin))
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
    set(CURLOPT_ACCEPT_ENCODING, "");
    set(CURLOPT_HTTP_VERSION, static_cast<long>(CURL_HTTP_VERSION_1_1));
    set(CURLOPT_ERRORBUFFER, error_);
    set(CURLOPT_WRITEFUNCTION, on_receive);
    set(CURLOPT_WRITEDATA, this);

    // The origin's name still counts for the certificate. With no name to look up, libcurl starts
    // no thread and opens one socket.
    append(CURLOPT_CONNECT_TO, address_, "::" + address.name());

    // When a reused connection dies before the reply, libcurl sends the request again by itself.
    // It cannot if the body comes from a callback and there is no way to rewind.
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

void HttpClient::append(CURLoption option, List &list, const std::string &line)
{
    curl_slist *head = curl_slist_append(list.get(), line.c_str());
    if (head == nullptr)
        throw std::bad_alloc();
    if (!list)
        list.reset(head);
    set(option, head);
}

void HttpClient::add_header(const std::string &line)
{
    append(CURLOPT_HTTPHEADER, headers_, line);
}

HttpResponse HttpClient::get(const std::string &path, Deadline &deadline)
{
    set(CURLOPT_HTTPGET, 1L);
    return request(path, deadline);
}

HttpResponse HttpClient::post(const std::string &path, std::string body, Deadline &deadline)
{
    unsent_ = std::move(body);
    set(CURLOPT_POST, 1L);
    set(CURLOPT_POSTFIELDSIZE, static_cast<long>(unsent_.size()));
    return request(path, deadline);
}

HttpResponse HttpClient::request(const std::string &path, Deadline &deadline)
{
    received_.clear();
    set(CURLOPT_URL, (origin_ + path).c_str());

    const CURLcode result = transfer(deadline);
    if (result != CURLE_OK)
        throw error_for(result, *error_ != '\0' ? error_ : curl_easy_strerror(result));

    long connections = 0;
    check(curl_easy_getinfo(easy_.get(), CURLINFO_NUM_CONNECTS, &connections));
    connections_made_ += connections;

    HttpResponse response{0, received_};
    check(curl_easy_getinfo(easy_.get(), CURLINFO_RESPONSE_CODE, &response.status));
    return response;
}

CURLcode HttpClient::transfer(Deadline &deadline)
{
    check(curl_multi_add_handle(multi_.get(), easy_.get()));
    for (;;) {
        // Given no events, libcurl finds out for itself what the socket is ready for.
        int running = 0;
        check(curl_multi_socket_action(multi_.get(), CURL_SOCKET_TIMEOUT, 0, &running));
        if (socket_ != CURL_SOCKET_BAD)
            check(curl_multi_socket_action(multi_.get(), socket_, 0, &running));

        int queued = 0;
        if (const CURLMsg *done = curl_multi_info_read(multi_.get(), &queued)) {
            const CURLcode result = done->data.result;
            check(curl_multi_remove_handle(multi_.get(), easy_.get()));
            return result;
        }

        long timer = -1;
        check(curl_multi_timeout(multi_.get(), &timer));
        wait_or_throw(deadline, socket_, events_,
                      timer < 0 ? milliseconds::max() : milliseconds(timer));
    }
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
    auto *client = static_cast<HttpClient *>(self);
    if (what != CURL_POLL_REMOVE && what != CURL_POLL_NONE) {
        client->socket_ = socket;
        client->events_ = ((what & CURL_POLL_IN) != 0 ? Deadline::readable : 0) |
                          ((what & CURL_POLL_OUT) != 0 ? Deadline::writable : 0);
    } else if (socket == client->socket_) {
        client->socket_ = CURL_SOCKET_BAD;
    }
    return 0;
}

std::string base64_encode(std::string_view bytes)
{
    std::string text;
    unsigned bits = 0;
    unsigned pending = 0; // how many of the low bits are yet to be written
    for (const char byte : bytes) {
        bits = bits << 8 | static_cast<unsigned char>(byte);
        for (pending += 8; pending >= 6; pending -= 6)
            text += alphabet[bits >> (pending - 6) & 63];
    }
    if (pending > 0)
        text += alphabet[bits << (6 - pending) & 63];
    text.append((4 - text.size() % 4) % 4, '=');
    return text;
}

std::string base64_decode(std::string_view text)
{
    std::string bytes;
    unsigned bits = 0;
    unsigned pending = 0;
    for (const char c : text.substr(0, text.find_last_not_of('=') + 1)) {
        const auto digit = alphabet.find(c);
        if (digit == std::string_view::npos)
            throw std::invalid_argument("invalid base64");
        bits = bits << 6 | static_cast<unsigned>(digit);
        pending += 6;
        if (pending >= 8) {
            pending -= 8;
            bytes += static_cast<char>(bits >> pending & 255);
        }
    }
    return bytes;
}

} // namespace snowflake
