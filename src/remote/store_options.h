// The options of the foreign-data wrapper segment_store.
#pragma once

#include "remote/attachment.h"

namespace snowflake
{

// Combines the options of a foreign server with those of `role`'s user mapping, if there is one.
void look_up_store(const char *server_name, Oid role, StoreAddress &address);

} // namespace snowflake
