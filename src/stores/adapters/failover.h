// A Store over the addresses of one service.
#pragma once

#include "stores/adapters/link.h"

namespace snowflake
{

// The service must have a route. `book` may be null.
std::unique_ptr<Store> make_failover_store(Service service, AddressBook *book);

} // namespace snowflake
