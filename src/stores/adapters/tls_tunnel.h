// TLS for a client library that speaks in the clear.
//
// hiredis is often built without TLS. So is ZooKeeper's client, whose TLS also checks no host name,
// always trusts the system's authorities, and blocks during the handshake.
#pragma once

#include <openssl/ssl.h>

#include <memory>
#include <string>

#include "core/store.h"
#include "stores/adapters/url.h"

namespace snowflake
{

// Takes a library's connection over, and leaves one end of a socket pair under the library's
// descriptor. Bytes pass between the other end and the server during wait(), so no thread is
// needed. Failures throw LinkError, and after one the tunnel is only destroyed.
class TlsTunnel
{
public:
    // `socket` does not block, may still be connecting, and has carried nothing. It remains the
    // library's to close. Returns once the server has shown a certificate for `host`.
    TlsTunnel(int socket, const std::string &host, const TlsFiles &files, Deadline &deadline);
    TlsTunnel(const TlsTunnel &) = delete;
    TlsTunnel &operator=(const TlsTunnel &) = delete;
    ~TlsTunnel();

    // Takes the place of wait_or_throw() on the library's socket.
    int wait(Deadline &deadline, int events, Millis limit = Millis::max());

private:
    struct Descriptor {
        Descriptor() = default;
        Descriptor(const Descriptor &) = delete;
        Descriptor &operator=(const Descriptor &) = delete;
        ~Descriptor();

        int number = -1;
    };

    void take_over_socket();
    void expect_host(const std::string &host);
    int awaited_event(int result) const;
    void send_to_server(Deadline &deadline);

    int library_end_;
    Descriptor own_end_;
    Descriptor server_;
    std::unique_ptr<SSL, decltype(&SSL_free)> ssl_{nullptr, SSL_free};
    bool is_sound_ = false; // no call has failed, or stopped halfway
};

} // namespace snowflake
