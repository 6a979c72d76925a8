// What an adapter supplies: a way to connect to one address of its service, and to read and swap
// over that connection. Retries and the choice of an address belong to failover.cpp.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <stdexcept>
#include <vector>

#include "core/clock.h"
#include "core/store.h"
#include "stores/adapters/adapters.h"
#include "stores/adapters/url.h"

namespace snowflake
{

// The message names neither the address, which the catcher adds, nor any password.
class LinkError : public std::runtime_error
{
public:
    explicit LinkError(const std::string &message, std::string remedy = {},
                       StoreFault fault = StoreFault::address)
        : std::runtime_error(message), remedy(std::move(remedy)), fault(fault)
    {
    }

    std::string remedy;
    StoreFault fault; // `full` and those after it hold for every address of the service
};

// A connection to one address. After a read or a write has thrown, the link is only destroyed, so a
// late reply can never be taken for the answer to another request. Destruction does not block.
//
// Unless the options allow it, a link to an unsafe service throws by the end of its first read.
class Link
{
public:
    Link() = default;
    Link(const Link &) = delete;
    Link &operator=(const Link &) = delete;
    virtual ~Link() = default;

    // Never stale. Returns none if the record is absent.
    virtual std::optional<Record> read(const std::string &key, Deadline &deadline) = 0;

    // The swap, sent at most once. Returns the new version, or none on a conflict.
    virtual std::optional<std::string> write_if(const std::string &key,
                                                const std::optional<Record> &expected,
                                                const std::string &value, Deadline &deadline) = 0;

    // Throws StoreFault::full if the service is running out of space.
    virtual void check_space(Deadline & /*deadline*/) {}
};

// The way to one host of a URL.
struct Route {
    std::string name;  // for error messages
    Endpoint endpoint; // a name to look up, a numeric address, or the folder of a Unix socket
    std::function<std::unique_ptr<Link>(const Endpoint &address, Deadline &)> connect;
};

// What an adapter makes of a URL.
struct Service {
    UrlFacts facts;
    std::vector<Route> routes;

    // Whether the service goes on with a write whose link is gone, until a new link ends it.
    bool writes_outlive_links = false;
};

struct Destination {
    const Url &url;
    const Endpoint &host;    // as the URL names it
    const Endpoint &address; // numeric
    bool allow_unsafe;
};

// A service whose links are made from a Destination and a Deadline.
template <typename AddressLink>
Service service_of(Url url, const StoreOptions &options)
{
    Service service;
    service.facts.names_files = !url.parameters.empty(); // see tls_files_of()
    url.override_login(options.user, options.password);
    for (const Endpoint &endpoint : url.endpoints) {
        const auto connect = [url, endpoint, allow_unsafe = options.allow_unsafe](
                                 const Endpoint &address, Deadline &deadline) {
            return std::make_unique<AddressLink>(Destination{url, endpoint, address, allow_unsafe},
                                                 deadline);
        };
        service.routes.push_back({endpoint.name(), endpoint, connect});
    }
    return service;
}

// The adapters. Each takes a normalized URL, touches no network, and throws BadUrl.
Service postgresql_service(const StoreOptions &options);
Service etcd_service(const StoreOptions &options);
Service zookeeper_service(const StoreOptions &options);
Service redis_service(const StoreOptions &options);

// The service must have a route.
std::unique_ptr<Store> make_failover_store(Service service, const StoreOptions &options);

using SteadyClock = std::chrono::steady_clock;

// Deadline::wait, except that it throws once the time is up.
inline int wait_or_throw(Deadline &deadline, int socket, int events,
                         std::chrono::milliseconds limit = std::chrono::milliseconds::max())
{
    const auto remaining = deadline.remaining();
    if (remaining.count() <= 0)
        throw LinkError("timed out");
    return deadline.wait(socket, events, std::min(limit, remaining));
}

// Returns those of `events` that are ready, which are at least one.
inline int wait_until_ready(Deadline &deadline, int socket, int events)
{
    int ready = 0;
    while (ready == 0)
        ready = wait_or_throw(deadline, socket, events);
    return ready;
}

// The time for one attempt. It ends when the peer has been silent for `patience`, however long the
// attempt has taken until then: a distant store needs many round trips, but answers each.
class UntilSilent final : public Deadline
{
public:
    UntilSilent(Deadline &whole, Millis patience) : whole_(whole), patience_(patience) {}

    Millis silence() const { return std::chrono::floor<Millis>(SteadyClock::now() - heard_at_); }

    // For when the caller has been busy with another peer.
    void forget_silence() { heard_at_ = SteadyClock::now(); }

    Millis remaining() override
    {
        return std::min(whole_.remaining(), std::max(patience_ - silence(), Millis::zero()));
    }

    int wait(int socket, int events, Millis limit) override
    {
        const int ready = whole_.wait(socket, events, std::min(limit, remaining()));
        if (ready != 0)
            heard_at_ = SteadyClock::now();
        return ready;
    }

private:
    Deadline &whole_;
    Millis patience_;
    SteadyClock::time_point heard_at_ = SteadyClock::now();
};

} // namespace snowflake
