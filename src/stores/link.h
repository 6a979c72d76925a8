// What an adapter supplies: a way to connect to one endpoint of its service, and to read and swap
// over that connection. Retries and the choice of an endpoint belong to failover.cpp.
#pragma once

#include <functional>
#include <memory>
#include <stdexcept>
#include <vector>

#include "core/store.h"
#include "stores/adapters.h"

namespace snowflake
{

// The message names neither the endpoint, which the catcher adds, nor any password.
class LinkError : public std::runtime_error
{
public:
    using std::runtime_error::runtime_error;
};

// A connection to one endpoint. After any call has thrown, the link is only destroyed, so a late
// reply can never be taken for the answer to another request. Destruction does not block.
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

    // Returns how the service could lose an acknowledged write, or nothing.
    virtual std::string durability_problem(Deadline & /*deadline*/) { return {}; }
};

// The way to one endpoint.
struct Route {
    std::string name; // for error messages
    std::function<std::unique_ptr<Link>(Deadline &)> connect;
};

// What an adapter makes of a URL.
struct Service {
    UrlFacts facts;
    std::vector<Route> routes;
};

// The adapters. Each takes a normalized URL, touches no network, and throws BadUrl.
Service postgresql_service(const StoreOptions &options);
Service etcd_service(const StoreOptions &options);
Service zookeeper_service(const StoreOptions &options);
Service redis_service(const StoreOptions &options);

} // namespace snowflake
