// Telling one statement from the next.
//
// A generator checks privileges and the sequence's page once in each statement, and may then use
// what it has cached until the statement ends. Without preloading there is no hook to say when
// that is. But the executor builds every statement's expressions afresh, so a call whose fn_extra
// is empty belongs to a new one.
#pragma once

#include "server/compat.h"

namespace snowflake
{

// When, and for whom, a statement began or a generator's checks were made.
struct Stamp {
    uint64 serial; // counts this backend's statements; 0 for never
    uint64 caller; // the role, its synchronous_commit, and whether it needs a privilege
};

// What the user wrote.
enum class Via : uint8 {
    own_function,
    nextval,  // on a bound sequence
    identity, // a column on a bound sequence, which needs no privilege on it
};

// One place where a generator is called.
struct CallSite {
    // The client's statement during which the stamp holds. A cursor outlives that.
    TimestampTz valid_during;
    Stamp stamp;
    Oid function;
    Via via;
    void *generator; // for the generator's own use

    // Whether checks stamped `checked` were made during this call's statement and for its caller.
    bool trusts(const Stamp &checked) const
    {
        return likely(valid_during == GetCurrentStatementStartTimestamp()) &&
               likely(checked.serial >= stamp.serial) && likely(checked.caller == stamp.caller);
    }

    // The stamp for checks that are made now.
    Stamp stamp_checks();

    // What an error calls the caller.
    const char *command(const char *own) const
    {
        return via == Via::own_function ? own : "nextval()";
    }
};

CallSite *new_call_site(FunctionCallInfo fcinfo, MemoryContext context);

inline CallSite &call_site(FunctionCallInfo fcinfo)
{
    FmgrInfo *function = fcinfo->flinfo;
    if (unlikely(function->fn_extra == nullptr))
        function->fn_extra = new_call_site(fcinfo, function->fn_mcxt);
    return *static_cast<CallSite *>(function->fn_extra);
}

// Raises the errors that nextval() does in a read-only transaction, a standby or a parallel query.
void require_writable(const char *command);

} // namespace snowflake
