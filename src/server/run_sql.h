// Running SQL from C, with only pg_catalog on the search path.
//
// A lock on a relation does not keep its schema from being renamed, so a qualified name can lead
// to another role's relation by the time it is parsed. Whoever names a relation checks which one
// the statement reached.
#pragma once

#include "server/compat.h"

namespace snowflake
{

void run_command(const char *command);

// A query's rows, each an array of NullableDatum. They are read under the latest snapshot at every
// isolation level. With a `table`, it is an error for the query to read another relation's column.
List *select_rows(const char *query, Oid table = InvalidOid);

inline const NullableDatum *row_at(const List *rows, int index)
{
    return static_cast<const NullableDatum *>(list_nth(rows, index));
}

// The caller must hold a lock on the relation.
const char *qualified_name(Oid relid);

// For a name that led to another relation than `relid`.
[[noreturn]] void report_renamed(Oid relid);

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
