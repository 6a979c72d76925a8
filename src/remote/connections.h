// This process's connections to the stores that give ranges.
#pragma once

#include "remote/foreign_server.h"
#include "store_access/store_call.h"

namespace snowflake
{

// For use within without_postgres(). The result is valid until the next call.
Store &connection_to(const StoreAdapters &adapters, const StoreAddress &address);

void close_connections();

} // namespace snowflake
