// Runs a statement with another role's rights alone. SET ROLE would not do: any function that the
// statement calls could reset it.

#include "pg/function.h"
#include "pg/spi.h"

SQL_FUNCTION(run_as)
{
    using namespace snowflake;

    // With this right, the caller could as well give the role a SECURITY DEFINER function.
    const Oid role = PG_GETARG_OID(0);
    GetUserNameFromId(role, false); // which refuses a role that does not exist
    check_can_set_role(GetUserId(), role);

    const char *statement = text_to_cstring(PG_GETARG_TEXT_PP(1));
    const auto run = [&] {
        run_command(statement);
        return Datum{0};
    };
    return as_role(role, run, ForcedRls::applies);
}
