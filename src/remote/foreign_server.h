// The options of the foreign-data wrapper segment_store.
#pragma once

#include "server/compat.h"
#include "stores/adapters.h"

namespace snowflake
{

// Plain data, so that it can be handed to the prefetch worker through shared memory.
struct StoreAddress {
    NameData server;
    char url[1025];
    char user[256];
    char password[1025];
    bool require_password;
    bool allow_unsafe;

    StoreOptions options() const { return {url, user, password, require_password}; }
};

// Combines the options of a foreign server with those of `role`'s user mapping, if there is one.
void look_up_store(const char *server_name, Oid role, StoreAddress &address);

} // namespace snowflake
