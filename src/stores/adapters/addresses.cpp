#include "stores/adapters/addresses.h"

#include <arpa/inet.h>
#include <netdb.h>

namespace snowflake
{
namespace
{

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

AddressQueue::AddressQueue(const std::vector<Route> &routes, AddressHistory &history)
    : history_(history)
{
    for (auto route = routes.rbegin(); route != routes.rend(); ++route)
        push({&*route, route->endpoint, needs_no_lookup(route->endpoint), routes.size() > 1});
}

void AddressQueue::resolve(const Address &host)
{
    const std::vector<Endpoint> found = look_up(host.endpoint);
    history_.note(host, false);
    for (auto endpoint = found.rbegin(); endpoint != found.rend(); ++endpoint)
        push({host.route, *endpoint, true, host.has_others || found.size() > 1});
}

void AddressQueue::push(const Address &address)
{
    const uint64_t rank = history_.rank(address);
    queue_.emplace_hint(queue_.lower_bound(rank), rank, address);
}

} // namespace snowflake
