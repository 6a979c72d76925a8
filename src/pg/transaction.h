// Whether the transaction may write, work that waits for its commit, and work that may fail.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

// Raises the errors that nextval() does in a read-only transaction, a standby or a parallel query.
void require_writable(const char *command);

// Whether require_writable() would pass, except that a parallel query's leader may draw. A draw
// needs no transaction id, changes no snapshot and keeps its state in this process, so it changes
// nothing that the workers have copied from the leader.
bool may_draw();

// Calls work(argument) when the top-level transaction is about to commit or be prepared, even if
// the current subtransaction is rolled back. The work may read catalogs and raise errors.
void before_commit(void (*work)(Datum), Datum argument);

// Whether a procedure was called so that it can commit.
inline bool may_commit(FunctionCallInfo fcinfo)
{
    return fcinfo->context != nullptr && IsA(fcinfo->context, CallContext) &&
           !castNode(CallContext, fcinfo->context)->atomic && !IsSubTransaction();
}

// Whether an error is the fault of some SQL, and not one such as a cancel or a timeout.
inline bool is_about_sql(const ErrorData *error)
{
    const int category = ERRCODE_TO_CATEGORY(error->sqlerrcode);
    return category == ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION ||
           category == ERRCODE_FEATURE_NOT_SUPPORTED || category == ERRCODE_DATA_EXCEPTION ||
           category == ERRCODE_INVALID_SCHEMA_NAME ||
           category == ERRCODE_INTERNAL_ERROR; // as for a relation that has just been dropped
}

// Calls work() in a subtransaction, which is rolled back unless the work returns true. Returns an
// expected error or null, and raises any other. Not for parallel mode.
template <typename Work>
const ErrorData *in_subtransaction(Work work, bool (*is_expected)(const ErrorData *))
{
    MemoryContext context = CurrentMemoryContext;
    ResourceOwner resources = CurrentResourceOwner;
    ErrorData *volatile error = nullptr;
    volatile bool is_kept = false;

    BeginInternalSubTransaction(nullptr);
    MemoryContextSwitchTo(context);
    PG_TRY();
    {
        is_kept = work();
    }
    PG_CATCH();
    {
        MemoryContextSwitchTo(context);
        error = CopyErrorData();
        FlushErrorState();
    }
    PG_END_TRY();
    if (is_kept)
        ReleaseCurrentSubTransaction();
    else
        RollbackAndReleaseCurrentSubTransaction();
    MemoryContextSwitchTo(context);
    CurrentResourceOwner = resources;

    if (error != nullptr && !is_expected(error))
        ReThrowError(error);
    return error;
}

// The same for work that is always rolled back.
template <typename Work>
const ErrorData *error_of(Work work, bool (*is_expected)(const ErrorData *) = is_about_sql)
{
    const auto to_undo = [&] {
        work();
        return false;
    };
    return in_subtransaction(to_undo, is_expected);
}

} // namespace snowflake
