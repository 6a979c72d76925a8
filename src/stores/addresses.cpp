#include "stores/addresses.h"

#include <netdb.h>

#include "stores/waiting.h"

namespace snowflake
{
namespace
{

void check_resolver(int status)
{
    if (status != 0)
        throw LinkError(std::string("could not resolve the host: ") + gai_strerror(status));
}

// Never empty.
std::vector<Endpoint> resolve(const Endpoint &endpoint)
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

std::unique_ptr<Link> connect_to_any(const std::vector<Endpoint> &addresses,
                                     const ConnectToAddress &connect, Deadline &deadline)
{
    std::string errors;
    for (std::size_t i = 0; i < addresses.size(); i++) {
        DeadlineShare share(deadline, addresses.size() - i);
        try {
            return connect(addresses[i], share);
        } catch (const LinkError &error) {
            errors.append(i == 0 ? "" : ", ").append(error.what());
            if (addresses.size() > 1)
                errors.append(" at ").append(addresses[i].host);
        }
    }
    throw LinkError(errors);
}

} // namespace

Route route_by_address(const Endpoint &endpoint, const ConnectToAddress &connect)
{
    return {endpoint.name(), [endpoint, connect](Deadline &deadline) {
                return connect_to_any(resolve(endpoint), connect, deadline);
            }};
}

} // namespace snowflake
