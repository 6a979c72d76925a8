#include "sequence/call_site.h"

extern "C" {
#include "tcop/pquery.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
}

namespace snowflake
{
namespace
{

// A cursor can be fetched from by any number of statements in one message. The portal of EXECUTE
// has a name too, but is not visible.
bool is_in_cursor()
{
    return ActivePortal != nullptr && ActivePortal->name[0] != '\0' && ActivePortal->visible &&
           ActivePortal->strategy == PORTAL_ONE_SELECT;
}

// Whether a site in this memory context is sure to be freed with its statement. A wrong "no" only
// makes every call repeat the checks.
//
// The danger is PL/pgSQL, which keeps simple expressions, and their fn_extra, from one statement to
// the next. In a function, their memory is a direct child of the transaction's. In a DO block, they
// run under a snapshot that is never registered, whereas the executor registers its snapshot, and
// COPY and ALTER TABLE use their portal's.
bool ends_with_statement(MemoryContext site_memory)
{
    if (site_memory->parent == TopTransactionContext || !ActiveSnapshotSet() || is_in_cursor())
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
    if (!has_valid_stamp() || stamp_.caller != caller) {
        stamp_ = {++last_serial_, caller};
        can_outlive_statement_ =
            can_outlive_statement_ || !ends_with_statement(GetMemoryChunkContext(this));
        expect_end_of_message();
    }
    return {last_serial_, caller};
}

// Makes all stamps stale when the client's current message ends. A backend resets MessageContext
// before it reads the next message. A worker has no client, and no such context.
void CallSite::expect_end_of_message()
{
    static MemoryContextCallback callback;
    if (callback.func != nullptr || MessageContext == nullptr)
        return;
    callback.func = [](void *) {
        callback.func = nullptr;
        stale_through_ = last_serial_;
        cool_all();
    };
    MemoryContextRegisterResetCallback(MessageContext, &callback);
}

CallSite *new_call_site(FunctionCallInfo fcinfo, MemoryContext context)
{
    return new (MemoryContextAlloc(context, sizeof(CallSite)))
        CallSite(fcinfo->flinfo->fn_oid, Via::own_function);
}

} // namespace snowflake
