// The setting bind_new, which is the rule for new keys.
//
// PostgreSQL applies a database's settings only to new connections. But a pool's connection may run
// the next migration, so this one setting is read from the catalog whenever it is needed.
#pragma once

#include "sequence/label.h"

namespace snowflake
{

void define_bind_new_setting();

// The value that this connection or its role has set, or else the database's as it is now, or else
// the server's.
Binding rule_for_new_keys();

// Does what ALTER DATABASE ... SET does, unless the database has that rule already.
void set_database_rule(const Binding &rule);

// Only a superuser may change the setting, but a database's owner may do so for that database. So
// it is open to all while an ALTER DATABASE runs, which checks the ownership and runs no user's
// code.
void open_rule_to_owner(bool is_open);

} // namespace snowflake
