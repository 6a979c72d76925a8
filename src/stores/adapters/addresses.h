// The addresses of a service, in the order in which to try them.
//
// The client libraries are each given one numeric address. Left to themselves, some try only the
// first address of a name, none leaves one that connects and then says nothing, and none tells
// another process what it has found.
#pragma once

#include <deque>

#include "stores/adapters/link.h"

namespace snowflake
{

struct Address {
    const Route *route;
    Endpoint endpoint;
    bool is_resolved; // if not, it stands for all the addresses of the route's host
    bool has_others;  // the service has more addresses than this one

    // For error messages.
    std::string name() const;
};

// Which addresses of one service have failed. Services with the same hosts share that knowledge.
class AddressHistory
{
public:
    AddressHistory(const std::vector<Route> &routes, AddressBook *book);

    uint64_t rank(const Address &address) const { return book_.rank(hash_of(address)); }
    void note(const Address &address, bool has_failed) { book_.note(hash_of(address), has_failed); }

private:
    uint64_t hash_of(const Address &address) const;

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
    Address pop();

    // Puts the addresses of a popped host in its place, or throws LinkError. getaddrinfo() cannot
    // be cancelled, so this may overrun a deadline.
    void resolve(const Address &host);

    bool has_address_that_has_not_failed() const;

private:
    void sort();

    AddressHistory &history_;
    std::deque<std::pair<uint64_t, Address>> queue_; // with their ranks
};

} // namespace snowflake
