// Whether a PostgreSQL store has a standby that its commits do not wait for.
#pragma once

#include "stores/adapters/postgresql_client.h"

namespace snowflake
{

// A row for each WAL sender.
extern const char *const select_senders;

// The name of a standby among `senders` that need not confirm each commit, if there is one.
// `synchronous_names` is the store's synchronous_standby_names.
std::optional<std::string> asynchronous_standby(const Rows &senders,
                                                std::string_view synchronous_names);

bool is_being_backed_up(const Rows &senders);

} // namespace snowflake
