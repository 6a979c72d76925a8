// PostgreSQL as a store: a record is a row of public.pg_snowflake_record, and a swap is one
// conditional statement.
#pragma once

#include "stores/adapters/link.h"
#include "stores/adapters/postgresql_client.h"

namespace snowflake
{

// `keywords` name one address.
std::unique_ptr<Link> connect_to_postgresql(const Keywords &keywords, bool require_password,
                                            bool allow_unsafe, Deadline &deadline);

} // namespace snowflake
