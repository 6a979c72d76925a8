// What makes the store adapters a module that PostgreSQL can load.

#include "store_access/store_call.h"

extern "C" {
PG_MODULE_MAGIC;

// A backend that has release 1.0's library can load this module late, and checks no version. So
// this name stands for today's form of StoreAdapters and of every type that it reaches. Another
// form takes another name, beside this one.
PGDLLEXPORT extern const snowflake::StoreAdapters pg_snowflake_store_adapters;
}

const snowflake::StoreAdapters pg_snowflake_store_adapters{snowflake::inspect_url,
                                                           snowflake::open_store};
