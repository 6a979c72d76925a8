// ZooKeeper as a store: a record is a persistent znode, and a swap is a set with the znode's
// version.
//
// The client is the single-threaded one, which does nothing between calls. It is given one numeric
// address, so it neither resolves names nor picks servers. No state lives in the session, which
// is simply replaced when it has expired while idle.
#include <zookeeper/zookeeper.h>

#include <cerrno>
#include <cstring>

#include "stores/adapters/link.h"
#include "stores/adapters/tls_tunnel.h"

namespace snowflake
{
namespace
{

constexpr int default_port = 2181;
constexpr const char *tls_scheme = "zookeepers";
constexpr int session_timeout_ms = 30000;
constexpr int any_version = -1;

// What a request's completion callback was told.
struct Outcome {
    bool done = false;
    int code = ZOK;
    std::string value;
    int version = 0;
};

// The callbacks are called from C, so they must not throw.
void on_data(int code, const char *value, int size, const Stat *stat, const void *context) noexcept
{
    auto &outcome = *static_cast<Outcome *>(const_cast<void *>(context));
    outcome.done = true;
    outcome.code = code;
    if (code != ZOK)
        return;
    if (stat != nullptr)
        outcome.version = stat->version;
    try {
        if (size > 0)
            outcome.value.assign(value, size);
    } catch (const std::exception &) {
        outcome.code = ZSYSTEMERROR;
    }
}

void on_stat(int code, const Stat *stat, const void *context) noexcept
{
    on_data(code, nullptr, 0, stat, context);
}

void on_path_and_stat(int code, const char *, const Stat *stat, const void *context) noexcept
{
    on_stat(code, stat, context);
}

void on_path(int code, const char *, const void *context) noexcept
{
    on_stat(code, nullptr, context);
}

void on_done(int code, const void *context) noexcept
{
    on_stat(code, nullptr, context);
}

void check(int code)
{
    if (code != ZOK)
        throw LinkError(zerror(code));
}

// For the calls that do the I/O, which leave the reason for a lost connection in errno. The client
// sets EHOSTDOWN at the end of the stream.
void check_io(int code)
{
    const int cause = errno;
    if (code == ZCONNECTIONLOSS)
        throw LinkError(cause == EHOSTDOWN ? "the server closed the connection" : strerror(cause),
                        "Check that most of ZooKeeper's servers run, and that their disks are not "
                        "full. ZooKeeper deletes no log unless autopurge.purgeInterval is set.");
    if (code != ZNOTHING)
        check(code);
}

// One session, with one call at a time.
class Session
{
public:
    explicit Session(const Endpoint &address)
    {
        // Level 0 is below every message. Shuffling the addresses would reseed random().
        zoo_set_debug_level(static_cast<ZooLogLevel>(0));
        zoo_deterministic_conn_order(1);

        // The client splits at the last colon, and takes no brackets.
        const std::string server = address.host + ":" + std::to_string(address.port);
        handle_ = zookeeper_init(server.c_str(), nullptr, session_timeout_ms, nullptr, nullptr,
                                 ZOO_NO_LOG_CLIENTENV);
        if (handle_ == nullptr)
            throw LinkError(strerror(errno));
    }

    Session(const Session &) = delete;
    Session &operator=(const Session &) = delete;

    // zookeeper_close() says goodbye and then waits up to 1.5 s for the socket to become readable.
    // One that is shut for reading always is.
    ~Session()
    {
        if (zoo_state(handle_) == ZOO_CONNECTED_STATE)
            shutdown(socket_, SHUT_RD);
        zookeeper_close(handle_);
    }

    void establish(const Destination &to, Deadline &deadline)
    {
        if (const auto files = tls_files_of(to.url, tls_scheme)) {
            ask_interest(); // which begins to connect
            tunnel_.emplace(socket_, to.host.host, *files, deadline);
        }
        while (zoo_state(handle_) != ZOO_CONNECTED_STATE)
            step(deadline);
    }

    // The server takes any digest. A wrong password shows only when a znode's ACL refuses it.
    void log_in(const std::string &user, const std::string &password)
    {
        const std::string login = user + ":" + password;
        check(zoo_add_auth(handle_, "digest", login.data(), static_cast<int>(login.size()), nullptr,
                           nullptr));
    }

    // Calls one of the client's asynchronous functions, and waits for its completion.
    template <typename Function, typename... Arguments>
    Outcome request(Deadline &deadline, Function function, Arguments... arguments)
    {
        outcome_ = {};
        check(function(handle_, arguments..., &outcome_));
        while (!outcome_.done)
            step(deadline);
        return outcome_;
    }

    // A server answers a read from its own copy. A sync would only bring that up to the copy of a
    // leader, which may have been deposed without knowing it. A transaction needs a quorum, even if
    // it changes nothing or fails, and the server has every earlier write once it has applied one.
    // A session's requests are served in order, so the two share a round trip.
    Outcome get_latest(const std::string &path, Deadline &deadline)
    {
        zoo_op_t operation{};
        zoo_check_op_init(&operation, path.c_str(), any_version);
        barrier_ = {};
        check(zoo_amulti(handle_, 1, &operation, &barrier_result_, on_done, &barrier_));
        Outcome got = request(deadline, zoo_aget, path.c_str(), 0, on_data);
        if (barrier_.code != ZNONODE)
            check(barrier_.done ? barrier_.code : ZRUNTIMEINCONSISTENCY);
        return got;
    }

private:
    struct Interest {
        int events;
        Millis limit;
    };

    Interest ask_interest()
    {
        int interest = 0;
        timeval timer{};
        check_io(zookeeper_interest(handle_, &socket_, &interest, &timer));
        return {((interest & ZOOKEEPER_READ) != 0 ? Deadline::readable : 0) |
                    ((interest & ZOOKEEPER_WRITE) != 0 ? Deadline::writable : 0),
                Millis(timer.tv_sec * 1000 + timer.tv_usec / 1000)};
    }

    // The client connects again only after it has reported an error, and then the link is gone. So
    // its socket stays the one that leads into the tunnel.
    void step(Deadline &deadline)
    {
        const auto [events, limit] = ask_interest();
        const int ready = tunnel_ ? tunnel_->wait(deadline, events, limit)
                                  : wait_or_throw(deadline, socket_, events, limit);
        check_io(zookeeper_process(handle_,
                                   ((ready & Deadline::readable) != 0 ? ZOOKEEPER_READ : 0) |
                                       ((ready & Deadline::writable) != 0 ? ZOOKEEPER_WRITE : 0)));
    }

    zhandle_t *handle_ = nullptr;
    int socket_ = -1;
    std::optional<TlsTunnel> tunnel_;

    // Members, because closing the handle completes the requests that were abandoned.
    Outcome outcome_;
    Outcome barrier_;
    zoo_op_result_t barrier_result_{};
};

class ZooKeeperLink final : public Link
{
public:
    // A server does not tell its clients whether forceSync is on, so there is nothing to check.
    ZooKeeperLink(const Destination &to, Deadline &deadline)
        : session_(to.address), root_(to.url.path)
    {
        const Url &url = to.url;
        session_.establish(to, deadline);

        // Left unused, the password would leave the records open to everyone.
        if (url.user.empty() && !url.password.empty())
            throw LinkError("a password needs a user name");
        if (!url.user.empty()) {
            session_.log_in(url.user, url.password);
            acl_ = &ZOO_CREATOR_ALL_ACL;
        }
    }

    std::optional<Record> read(const std::string &key, Deadline &deadline) override
    {
        Outcome got = session_.get_latest(path_of(key), deadline);
        if (got.code == ZNONODE)
            return std::nullopt;
        check(got.code);
        return Record{std::move(got.value), std::to_string(got.version)};
    }

    std::optional<std::string> write_if(const std::string &key,
                                        const std::optional<Record> &expected,
                                        const std::string &value, Deadline &deadline) override
    {
        const Outcome outcome = expected ? set(path_of(key), value, expected->version, deadline)
                                         : create(path_of(key), value, deadline);
        if (expected ? outcome.code == ZBADVERSION || outcome.code == ZNONODE
                     : outcome.code == ZNODEEXISTS)
            return std::nullopt;
        check(outcome.code);
        return std::to_string(outcome.version);
    }

private:
    // "." and ".." are not names of znodes. No key has a "%", so their escapes clash with no key.
    std::string path_of(const std::string &key) const
    {
        std::string path = root_;
        for (const auto part : split(key, '/'))
            path.append("/").append(part == "." ? "%2E" : part == ".." ? "%2E%2E" : part);
        return path;
    }

    Outcome set(const std::string &path, const std::string &value, const std::string &expected,
                Deadline &deadline)
    {
        // A version is 32 bits and wraps around, so it can reach the one that matches any.
        const int version = std::stoi(expected);
        if (version == any_version)
            throw LinkError("the znode has run out of versions");
        return session_.request(deadline, zoo_aset, path.c_str(), value.data(),
                                static_cast<int>(value.size()), version, on_stat);
    }

    Outcome create(const std::string &path, const std::string &value, Deadline &deadline)
    {
        const auto request = [&] {
            return session_.request(deadline, zoo_acreate2, path.c_str(), value.data(),
                                    static_cast<int>(value.size()), acl_, ZOO_PERSISTENT,
                                    on_path_and_stat);
        };
        if (Outcome outcome = request(); outcome.code != ZNONODE)
            return outcome;
        create_parents(path, deadline);
        return request();
    }

    // Looks before it creates, because the account may have no rights above its own path.
    void create_parents(const std::string &path, Deadline &deadline)
    {
        const std::string parent = path.substr(0, path.rfind('/'));
        if (parent.empty())
            return;
        Outcome outcome = session_.request(deadline, zoo_aexists, parent.c_str(), 0, on_stat);
        if (outcome.code == ZNONODE) {
            create_parents(parent, deadline);
            outcome = session_.request(deadline, zoo_acreate, parent.c_str(), "", 0, acl_,
                                       ZOO_PERSISTENT, on_path);
        }
        if (outcome.code != ZNODEEXISTS)
            check(outcome.code);
    }

    Session session_;
    std::string root_;
    const ACL_vector *acl_ = &ZOO_OPEN_ACL_UNSAFE;
};

} // namespace

Service zookeeper_service(const StoreOptions &options)
{
    Url url = parse_url(options.url, default_port);
    tls_files_of(url, tls_scheme); // checks the parameters
    return service_of<ZooKeeperLink>(std::move(url), options);
}

} // namespace snowflake
