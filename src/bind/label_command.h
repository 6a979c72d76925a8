// SECURITY LABEL FOR pg_snowflake, which binds or unbinds a sequence.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

// Call it before PostgreSQL runs any SECURITY LABEL statement.
void prepare_for_label(const SecLabelStmt &statement);

} // namespace snowflake
