// Which capability's state lies where in shared memory.
#pragma once

namespace snowflake
{

void declare_shared_layout();

} // namespace snowflake
