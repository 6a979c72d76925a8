// The options of the foreign-data wrapper segment_store.
#pragma once

#include "pg/compat.h"
#include "stores/adapters/adapters.h"
#include "stores/health.h"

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

    // False if the foreign server had a ServerProblem.
    bool is_usable() const { return url[0] != '\0'; }

    // The store's identity in the health table. Any change of the options gives a new identity, so
    // a corrected URL or login is tried at once.
    StoreId id() const;

    StoreOptions options() const { return {url, user, password, require_password, allow_unsafe}; }
};

// Why a foreign server cannot be used. The error is not raised at once, since the cache or another
// foreign server may still give the values.
struct ServerProblem {
    int sqlstate = 0;
    const char *message = nullptr;
    const char *detail = nullptr;
    const char *hint = nullptr;

    explicit operator bool() const { return sqlstate != 0; }

    // Does nothing if there is no problem. The statement stays out of the log, and so does the
    // context that would quote it, since it may hold a password.
    void report(int level) const;
};

// Combines the options of a foreign server with those of `role`'s user mapping, if there is one.
ServerProblem look_up_store(const char *server_name, Oid role, StoreAddress &address);

bool has_server_option(const char *server_name, const char *option);

} // namespace snowflake
