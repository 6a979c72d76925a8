// How to report that a store gave no range.
#pragma once

#include "core/range_protocol.h"

namespace snowflake
{

int sqlstate_for(RangeStatus status);
const char *hint_for(RangeStatus status);

} // namespace snowflake
