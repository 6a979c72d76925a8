// What makes the store adapters a module that PostgreSQL can load.

#include "stores/store_call.h"

extern "C" {
PG_MODULE_MAGIC;

// A backend that has an older library can load this module late. So this name stands for today's
// form of StoreAdapters and of every type that it reaches. Another form takes another name, and the
// old one stays, as in release_1_0.cpp.
PGDLLEXPORT extern const snowflake::StoreAdapters pg_snowflake_store_adapters_1_1;
}

const snowflake::StoreAdapters pg_snowflake_store_adapters_1_1{snowflake::inspect_url,
                                                               snowflake::open_store};
