// Name resolution, for the clients that would try only one address of a host.
#pragma once

#include "stores/link.h"
#include "stores/url.h"

namespace snowflake
{

using ConnectToAddress = std::function<std::unique_ptr<Link>(const Endpoint &, Deadline &)>;

// A route that calls `connect` with each numeric address of the endpoint until one works.
// getaddrinfo() cannot be cancelled, so resolving a name may overrun the deadline.
Route route_by_address(const Endpoint &endpoint, const ConnectToAddress &connect);

// A service with such a route to each of the URL's endpoints.
template <typename AddressLink>
Service service_by_address(Url url, const StoreOptions &options)
{
    Service service;
    service.facts.has_password = !url.password.empty();
    url.override_login(options.user, options.password);
    const auto connect = [url](const Endpoint &address, Deadline &deadline) {
        return std::make_unique<AddressLink>(url, address, deadline);
    };
    for (const Endpoint &endpoint : url.endpoints)
        service.routes.push_back(route_by_address(endpoint, connect));
    return service;
}

} // namespace snowflake
