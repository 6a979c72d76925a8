#include "sequence/write_checks.h"

#include "pg/compat.h"

extern "C" {
#include "access/parallel.h"
#include "tcop/utility.h"
}

namespace snowflake
{

void require_writable(const char *command)
{
    require_may_draw(command);
    PreventCommandIfParallelMode(command);
}

void require_may_draw(const char *command)
{
    PreventCommandIfReadOnly(command);
    // Before 16, RESET can clear the read-only flag on a standby, where writing WAL is a PANIC.
    PreventCommandDuringRecovery(command);
    if (IsParallelWorker())
        PreventCommandIfParallelMode(command);
}

} // namespace snowflake
