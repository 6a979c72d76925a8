// What makes the store adapters a module that PostgreSQL can load.

#include "store_access/store_call.h"

extern "C" {
PG_MODULE_MAGIC;

PGDLLEXPORT extern const snowflake::StoreAdapters pg_snowflake_store_adapters;
}

const snowflake::StoreAdapters pg_snowflake_store_adapters{snowflake::inspect_url,
                                                           snowflake::open_store};
