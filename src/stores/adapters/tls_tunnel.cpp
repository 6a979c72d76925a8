#include "stores/adapters/tls_tunnel.h"

#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "stores/adapters/link.h"

namespace snowflake
{
namespace
{

// An empty socket pair takes this much in one write.
using Buffer = std::array<char, 4096>;

constexpr const char *about_files =
    "Name PEM files that the server's account can read, and a key that has no passphrase.";

int check_system(int result)
{
    if (result < 0)
        throw LinkError(strerror(errno));
    return result;
}

// The queue of errors is left empty, since the process shares it with its own client's connection.
std::string take_reason()
{
    const unsigned long code = ERR_get_error();
    ERR_clear_error();
    const char *reason = ERR_GET_LIB(code) == ERR_LIB_SYS ? strerror(ERR_GET_REASON(code))
                                                          : ERR_reason_error_string(code);
    return reason != nullptr ? reason : "unknown error";
}

void check(long result, const std::string &action, const char *remedy = "")
{
    if (result != 1)
        throw LinkError("could not " + action + ": " + take_reason(), remedy);
}

// Follows libcurl, so that the parameters mean the same as for etcd.
SSL *new_connection(const TlsFiles &files)
{
    const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> owner(SSL_CTX_new(TLS_client_method()),
                                                                  SSL_CTX_free);
    SSL_CTX *context = owner.get();
    if (context == nullptr)
        throw LinkError("could not set up TLS: " + take_reason());
    if (SSL_CTX_get_min_proto_version(context) < TLS1_2_VERSION)
        check(SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION), "set up TLS");

    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
    check(files.authority.empty()
              ? SSL_CTX_set_default_verify_paths(context)
              : SSL_CTX_load_verify_locations(context, files.authority.c_str(), nullptr),
          "load cacert", about_files);

    if (!files.certificate.empty()) {
        const std::string &key = files.key.empty() ? files.certificate : files.key;
        // OpenSSL would ask for a passphrase on the terminal.
        SSL_CTX_set_default_passwd_cb(context, [](char *, int, int, void *) { return 0; });
        check(SSL_CTX_use_certificate_chain_file(context, files.certificate.c_str()), "load cert",
              about_files);
        check(SSL_CTX_use_PrivateKey_file(context, key.c_str(), SSL_FILETYPE_PEM), "load key",
              about_files);
    }

    SSL *ssl = SSL_new(context);
    if (ssl == nullptr)
        throw LinkError("could not set up TLS: " + take_reason());
    return ssl;
}

// A failed call is told from one that must wait by these two, so they must hold nothing older.
void clear_errors()
{
    ERR_clear_error();
    errno = 0;
}

} // namespace

TlsTunnel::Descriptor::~Descriptor()
{
    if (number >= 0)
        close(number);
}

TlsTunnel::TlsTunnel(int socket, const std::string &host, const TlsFiles &files, Deadline &deadline)
    : library_end_(socket)
{
    // This comes first, so that whatever fails below, the library has no way to the server.
    take_over_socket();

    clear_errors();
    ssl_.reset(new_connection(files));
    check(SSL_set_fd(ssl_.get(), server_.number), "set up TLS");
    expect_host(host);

    for (int event = Deadline::writable; event != 0;) {
        wait_until_ready(deadline, server_.number, event);
        clear_errors();
        event = awaited_event(SSL_connect(ssl_.get()));
    }

    // The system's configuration may allow anonymous ciphers, with which OpenSSL checks nothing.
    if (SSL_get_peer_cert_chain(ssl_.get()) == nullptr)
        throw LinkError("the server has shown no certificate");
    is_sound_ = true;
}

// Passes on the library's goodbye, if that takes no waiting.
TlsTunnel::~TlsTunnel()
{
    Buffer buffer;
    const auto size = static_cast<int>(read(own_end_.number, buffer.data(), buffer.size()));
    if (is_sound_ && (size <= 0 || SSL_write(ssl_.get(), buffer.data(), size) > 0))
        SSL_shutdown(ssl_.get());
    ERR_clear_error();
}

void TlsTunnel::take_over_socket()
{
    server_.number = check_system(fcntl(library_end_, F_DUPFD_CLOEXEC, 0));

    int ends[2];
    check_system(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    Descriptor other_end;
    own_end_.number = ends[0];
    other_end.number = ends[1];
    check_system(dup2(other_end.number, library_end_));
    for (const int end : {own_end_.number, library_end_}) {
        check_system(fcntl(end, F_SETFL, O_NONBLOCK));
        check_system(fcntl(end, F_SETFD, FD_CLOEXEC));
    }
}

void TlsTunnel::expect_host(const std::string &host)
{
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl_.get()), host.c_str()) == 1)
        return;

    // A final dot is for the resolver, and no certificate has it.
    std::string name =
        host.size() > 1 && host.back() == '.' ? host.substr(0, host.size() - 1) : host;
    SSL_set_hostflags(ssl_.get(), X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    check(SSL_set1_host(ssl_.get(), name.c_str()), "set up TLS");
    check(SSL_set_tlsext_host_name(ssl_.get(), name.data()), "set up TLS");
}

// What the call that returned `result` needs of the server's socket before it is repeated, or 0 if
// it has succeeded.
int TlsTunnel::awaited_event(int result) const
{
    const int cause = errno;
    const int error = SSL_get_error(ssl_.get(), result);
    if (error == SSL_ERROR_NONE)
        return 0;
    if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE)
        return error == SSL_ERROR_WANT_READ ? Deadline::readable : Deadline::writable;

    const std::string reason = take_reason();
    if (const long verdict = SSL_get_verify_result(ssl_.get()); verdict != X509_V_OK)
        throw LinkError(std::string("the server's certificate was refused: ") +
                            X509_verify_cert_error_string(verdict),
                        remedy_for_certificate);
    if (error == SSL_ERROR_SSL)
        throw LinkError("TLS failed: " + reason,
                        "Check that the URL names the store's port for TLS. If the store demands "
                        "a client certificate, give it in the parameters cert and key.");
    throw LinkError(cause != 0 ? strerror(cause) : "the server closed the connection");
}

void TlsTunnel::send_to_server(Deadline &deadline)
{
    Buffer buffer;
    for (ssize_t size = 0; (size = read(own_end_.number, buffer.data(), buffer.size())) > 0;) {
        const auto send = [&] {
            clear_errors();
            return awaited_event(SSL_write(ssl_.get(), buffer.data(), static_cast<int>(size)));
        };
        while (const int event = send())
            wait_until_ready(deadline, server_.number, event);
    }
}

int TlsTunnel::wait(Deadline &deadline, int events, Millis limit)
{
    if (deadline.remaining() <= Millis{0})
        throw LinkError("timed out");
    is_sound_ = false;
    send_to_server(deadline);

    // The library's socket is writable now. Only when it has read all is it given more.
    Buffer buffer;
    int ready = events & Deadline::writable;
    if (recv(library_end_, buffer.data(), 1, MSG_PEEK) > 0) {
        ready |= events & Deadline::readable;
    } else if (ready == 0) {
        clear_errors();
        const int size = SSL_read(ssl_.get(), buffer.data(), static_cast<int>(buffer.size()));
        if (const int event = awaited_event(size))
            wait_or_throw(deadline, server_.number, event, limit);
        else if (write(own_end_.number, buffer.data(), static_cast<size_t>(size)) == size)
            ready = Deadline::readable;
        else
            throw LinkError("could not pass the server's reply on");
    }
    is_sound_ = true;
    return ready;
}

} // namespace snowflake
