// Running SQL from C, with only pg_catalog on the search path. Take a relation's name from
// stable_name().
#pragma once

#include "pg/compat.h"

namespace snowflake
{

void run_command(const char *command);

// A query's rows, each an array of NullableDatum. They are read under the latest snapshot at every
// isolation level.
List *select_rows(const char *query);

inline const NullableDatum *row_at(const List *rows, int index)
{
    return static_cast<const NullableDatum *>(list_nth(rows, index));
}

// Calls work() as PostgreSQL runs maintenance on a role's table: code of that role, such as an
// index expression, gains nothing from the caller and cannot change the session. Row-level
// security hides no rows of the role's own tables. After an error, the abort restores the role.
template <typename Work>
auto as_role(Oid role, Work work)
{
    Oid caller = InvalidOid;
    int context = 0;
    GetUserIdAndSecContext(&caller, &context);
    SetUserIdAndSecContext(role, context | SECURITY_LOCAL_USERID_CHANGE |
                                     SECURITY_RESTRICTED_OPERATION | SECURITY_NOFORCE_RLS);
    const int settings_level = NewGUCNestLevel();
    const auto result = work();
    AtEOXact_GUC(false, settings_level);
    SetUserIdAndSecContext(caller, context);
    return result;
}

} // namespace snowflake
