// A Store over the endpoints of one service.
#pragma once

#include "stores/link.h"

namespace snowflake
{

// `routes` must not be empty.
std::unique_ptr<Store> make_failover_store(std::vector<Route> routes);

} // namespace snowflake
