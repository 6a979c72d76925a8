// Every role can call an internal function, so those that show the server's state check for
// themselves.
#pragma once

#include "pg/catalog.h"

namespace snowflake
{

// The words are those that the view snowflake_status would fail with.
inline void require_status_privilege()
{
    if (!may_call_own_function("snowflake_status_rows"))
        aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FUNCTION, "snowflake_status_rows");
}

} // namespace snowflake
