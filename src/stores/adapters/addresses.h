// The numeric addresses of a service, and the order in which to try them.
#pragma once

#include <map>

#include "stores/adapters/link.h"

namespace snowflake
{

struct Address {
    const Route *route;
    Endpoint endpoint;
    bool is_resolved; // if not, it stands for all the addresses of the route's host
    bool has_others;  // the service has more addresses than this one

    // For error messages.
    std::string name() const
    {
        return endpoint.name() == route->name ? route->name
                                              : route->name + " (" + endpoint.host + ")";
    }
};

// Which addresses of one service have failed. Services with the same hosts share that knowledge.
class AddressHistory
{
public:
    AddressHistory(const std::vector<Route> &routes, AddressBook &book) : book_(book)
    {
        for (const Route &route : routes)
            hosts_.append(route.name).append(" ");
    }

    uint64_t rank(const Address &address) const { return book_.rank(hash_of(address)); }
    void note(const Address &address, bool has_failed) { book_.note(hash_of(address), has_failed); }

private:
    uint64_t hash_of(const Address &address) const
    {
        return std::hash<std::string>{}(hosts_ + address.endpoint.name());
    }

    AddressBook &book_;
    std::string hosts_;
};

// One pass over a service: first the addresses that have not failed, in the URL's order, and then
// the others, from the one that failed longest ago.
class AddressQueue
{
public:
    AddressQueue(const std::vector<Route> &routes, AddressHistory &history);

    bool is_empty() const { return queue_.empty(); }
    bool has_address_that_has_not_failed() const { return queue_.count(0) != 0; }
    Address pop() { return std::move(queue_.extract(queue_.begin()).mapped()); }

    // Puts the addresses of a popped host in its place, or throws LinkError. getaddrinfo() cannot
    // be cancelled, so this may overrun a deadline.
    void resolve(const Address &host);

private:
    // Puts the address before the others of its rank.
    void push(const Address &address);

    AddressHistory &history_;
    std::multimap<uint64_t, Address> queue_;
};

} // namespace snowflake
