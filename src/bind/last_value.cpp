#include "bind/last_value.h"

namespace snowflake
{

void serve_last_values(Query &query) {}
void serve_last_value(FuncExpr &call) {}

} // namespace snowflake
