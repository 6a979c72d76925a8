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

} // namespace snowflake
