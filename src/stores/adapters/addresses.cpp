#include "stores/adapters/addresses.h"

#include <arpa/inet.h>
#include <netdb.h>

#include <algorithm>

#include "core/store_health.h"

namespace snowflake
{
namespace
{

class ProcessBook final : public AddressBook
{
public:
    uint64_t rank(uint64_t address) override { return addresses_.rank(address); }
    void note(uint64_t address, bool has_failed) override { addresses_.note(address, has_failed); }

private:
    FailedAddresses addresses_;
};

ProcessBook process_book;

bool needs_no_lookup(const Endpoint &endpoint)
{
    const char *host = endpoint.host.c_str();
    in6_addr address{};
    return endpoint.is_unix_socket() || inet_pton(AF_INET, host, &address) == 1 ||
           inet_pton(AF_INET6, host, &address) == 1;
}

void check_resolver(int status)
{
    if (status != 0)
        throw LinkError(std::string("could not resolve the host: ") + gai_strerror(status));
}

// Never empty.
std::vector<Endpoint> look_up(const Endpoint &endpoint)
{
    addrinfo hints{};
    hints.ai_socktype = SOCK_STREAM;
    addrinfo *list = nullptr;
    check_resolver(getaddrinfo(endpoint.host.c_str(), nullptr, &hints, &list));
    const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(list, freeaddrinfo);

    std::vector<Endpoint> addresses;
    for (const addrinfo *entry = list; entry != nullptr; entry = entry->ai_next) {
        char host[NI_MAXHOST];
        check_resolver(getnameinfo(entry->ai_addr, entry->ai_addrlen, host, sizeof host, nullptr, 0,
                                   NI_NUMERICHOST));
        addresses.push_back({host, endpoint.port});
    }
    return addresses;
}

} // namespace

std::string Address::name() const
{
    return endpoint.name() == route->name ? route->name : route->name + " (" + endpoint.host + ")";
}

AddressHistory::AddressHistory(const std::vector<Route> &routes, AddressBook *book)
    : book_(book != nullptr ? *book : process_book)
{
    for (const Route &route : routes)
        hosts_.append(route.name).append(" ");
}

uint64_t AddressHistory::hash_of(const Address &address) const
{
    return std::hash<std::string>{}(hosts_ + address.endpoint.name());
}

AddressQueue::AddressQueue(const std::vector<Route> &routes, AddressHistory &history)
    : history_(history)
{
    for (const Route &route : routes) {
        const Address host{&route, route.endpoint, needs_no_lookup(route.endpoint),
                           routes.size() > 1};
        queue_.emplace_back(history_.rank(host), host);
    }
    sort();
}

Address AddressQueue::pop()
{
    Address address = std::move(queue_.front().second);
    queue_.pop_front();
    return address;
}

void AddressQueue::resolve(const Address &host)
{
    const std::vector<Endpoint> found = look_up(host.endpoint);
    history_.note(host, false);
    for (auto endpoint = found.rbegin(); endpoint != found.rend(); ++endpoint) {
        const Address address{host.route, *endpoint, true, host.has_others || found.size() > 1};
        queue_.emplace_front(history_.rank(address), address);
    }
    sort();
}

bool AddressQueue::has_address_that_has_not_failed() const
{
    return !queue_.empty() && queue_.front().first == 0;
}

void AddressQueue::sort()
{
    std::stable_sort(queue_.begin(), queue_.end(),
                     [](const auto &a, const auto &b) { return a.first < b.first; });
}

} // namespace snowflake
