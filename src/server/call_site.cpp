#include "server/call_site.h"

extern "C" {
#include "tcop/pquery.h"
#include "tcop/utility.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
}

namespace snowflake
{
namespace
{

uint64 last_serial;

// PL/pgSQL keeps simple expressions, and their fn_extra, from one statement to the next. Those of
// functions live directly under the transaction's memory. Those of a DO block run under a snapshot
// that is never registered, whereas the executor registers its snapshot, and COPY and ALTER TABLE
// use their portal's. A wrong "no" only makes every call repeat the checks.
bool ends_with_statement(MemoryContext site_memory)
{
    if (site_memory->parent == TopTransactionContext || !ActiveSnapshotSet())
        return false;
    const Snapshot snapshot = GetActiveSnapshot();
    return snapshot->regd_count > 0 ||
           (ActivePortal != nullptr && snapshot == ActivePortal->portalSnapshot);
}

} // namespace

Stamp CallSite::stamp_checks()
{
    const uint64 caller = uint64{GetUserId()} << 32 | static_cast<uint32>(synchronous_commit) << 1 |
                          (via == Via::identity ? 1 : 0);
    if (valid_during != GetCurrentStatementStartTimestamp() || stamp.caller != caller) {
        valid_during = ends_with_statement(GetMemoryChunkContext(this))
                           ? GetCurrentStatementStartTimestamp()
                           : DT_NOBEGIN;
        stamp = {++last_serial, caller};
    }
    return {last_serial, caller};
}

CallSite *new_call_site(FunctionCallInfo fcinfo, MemoryContext context)
{
    void *memory = MemoryContextAlloc(context, sizeof(CallSite));
    return new (memory)
        CallSite{DT_NOBEGIN, {}, fcinfo->flinfo->fn_oid, Via::own_function, nullptr};
}

void require_writable(const char *command)
{
    PreventCommandIfReadOnly(command);
    // Before 16, RESET can clear the read-only flag on a standby, where writing WAL is a PANIC.
    PreventCommandDuringRecovery(command);
    PreventCommandIfParallelMode(command);
}

} // namespace snowflake
