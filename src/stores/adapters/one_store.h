// Makes sure that all the addresses of a URL lead to one store, since two would grant the same
// values. A URL with one address costs nothing here.
//
// The store keeps a record for each list of hosts: "token=T serial=S", where T is random and never
// changes. Another address leads to the same store if a rise of S here shows there. A client that
// finds otherwise adds "other=A" to the record on both sides, for the clients that reach only one.
// src/stores/README.md says what this can and cannot know.
#pragma once

#include <set>

#include "stores/adapters/addresses.h"

namespace snowflake
{

// The checks throw StoreFault::unfit, or whatever `link` throws. `time` is for `link`, which leads
// to `home`, and is a part of `whole`.
class OneStore
{
public:
    OneStore(const std::vector<Route> &routes, const StoreOptions &options, AddressHistory &history,
             AddressBook &book);

    // Takes one read if the server knows this store. Otherwise it asks the other addresses, except
    // those that are known to be dead.
    void check_new_link(Link &link, const Address &home, UntilSilent &time, Deadline &whole);

    // Asks each address that has yet to agree, dead or not.
    void check_again(Link &link, const Address &home, UntilSilent &time, Deadline &whole);

private:
    class Check;

    const std::vector<Route> &routes_;
    AddressHistory &history_;
    AddressBook &book_;
    const uint64_t url_;
    const std::string key_;
    std::set<uint64_t> agreed_; // addresses and names
};

} // namespace snowflake
