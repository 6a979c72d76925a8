// Running SQL from C, with only pg_catalog on the search path, and with names that still lead to
// the same object when the statement is parsed.
//
// A lock on a relation does not keep its schema from being renamed. The schema's owner could then
// give the old name to a schema of their own, and have our statement run their code.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

// The quoted and qualified name of a relation that the caller has locked. Except on a standby, this
// also keeps the relation's schema from being renamed until the transaction ends.
const char *stable_name(Oid relid);

// The same name for use in a message. It needs no lock, and takes none.
const char *shown_name(Oid relid);

void run_command(const char *command);

// A query's rows, each an array of NullableDatum. They are read under the latest snapshot at every
// isolation level, except in a parallel query, which cannot take a new one.
List *select_rows(const char *query);

// Calls visit(relid) for each relation in the result of one of PostgreSQL's event trigger
// functions.
template <typename Visit>
void for_each_relation_of(const char *function, Visit visit)
{
    const List *rows = select_rows(
        psprintf("SELECT DISTINCT objid FROM %s() WHERE classid = 'pg_class'::regclass", function));
    foreach_ptr(NullableDatum, row, rows)
        visit(DatumGetObjectId(row[0].value));
}

// Whether FORCE ROW LEVEL SECURITY hides rows from the owner of a table.
enum class ForcedRls : uint8 { is_lifted, applies };

// Calls work() as PostgreSQL runs maintenance on a role's table: code of that role, such as an
// index expression, gains nothing from the caller and cannot change the session. After an error,
// the abort restores the role.
template <typename Work>
auto as_role(Oid role, Work work, ForcedRls forced = ForcedRls::is_lifted)
{
    Oid caller = InvalidOid;
    int context = 0;
    GetUserIdAndSecContext(&caller, &context);
    SetUserIdAndSecContext(role, context | SECURITY_LOCAL_USERID_CHANGE |
                                     SECURITY_RESTRICTED_OPERATION |
                                     (forced == ForcedRls::is_lifted ? SECURITY_NOFORCE_RLS : 0));
    const int settings_level = NewGUCNestLevel();
    const auto result = work();
    AtEOXact_GUC(false, settings_level);
    SetUserIdAndSecContext(caller, context);
    return result;
}

} // namespace snowflake
