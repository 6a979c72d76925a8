#include "server/run_sql.h"

extern "C" {
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
}

namespace snowflake
{

std::optional<int64> run_sql(const char *statement)
{
    SPI_connect();
    if (SPI_execute(statement, false, 0) < 0)
        elog(ERROR, "could not run: %s", statement);
    bool is_null = true;
    Datum value = 0;
    if (SPI_tuptable != nullptr && SPI_processed > 0)
        value = SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1, &is_null);
    const auto result = is_null ? std::nullopt : std::optional{DatumGetInt64(value)};
    SPI_finish();
    return result;
}

// After an error, the abort restores the role and the settings.
std::optional<int64> run_sql_as(Oid role, const char *statement)
{
    Oid caller = InvalidOid;
    int context = 0;
    GetUserIdAndSecContext(&caller, &context);
    SetUserIdAndSecContext(role, context | SECURITY_LOCAL_USERID_CHANGE |
                                     SECURITY_RESTRICTED_OPERATION | SECURITY_NOFORCE_RLS);
    const int settings_level = NewGUCNestLevel();
    const auto result = run_sql(statement);
    AtEOXact_GUC(false, settings_level);
    SetUserIdAndSecContext(caller, context);
    return result;
}

const char *qualified_name(Oid relid)
{
    return quote_qualified_identifier(get_namespace_name(get_rel_namespace(relid)),
                                      get_rel_name(relid));
}

const char *extension_name(Oid function, const char *name)
{
    return quote_qualified_identifier(get_namespace_name(get_func_namespace(function)), name);
}

} // namespace snowflake
