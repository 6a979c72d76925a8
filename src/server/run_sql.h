// Running SQL from C. The calling function must have set a safe search_path.
#pragma once

#include "server/compat.h"

namespace snowflake
{

// Returns the first value of the statement's result, which must be a bigint if there is one.
std::optional<int64> run_sql(const char *statement);

// Runs it as PostgreSQL runs maintenance on a role's table: code of that role, such as an index
// expression, gains nothing from the caller and cannot change the session. Row-level security
// hides no rows of the role's own tables.
std::optional<int64> run_sql_as(Oid role, const char *statement);

const char *qualified_name(Oid relid);

// The qualified name of an object of the extension. `function` is any of the extension's.
const char *extension_name(Oid function, const char *name);

} // namespace snowflake
