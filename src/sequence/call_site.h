// Telling one statement from the next.
//
// A generator checks the caller's privileges and the sequence's page once in each statement, and
// may then use what it has cached until the statement ends. Without preloading, no hook says when a
// statement ends. But the executor builds every statement's expressions afresh, so a call whose
// fn_extra is empty belongs to a new statement. A query that a client fetches in parts counts as a
// new statement with each message, and in a cursor each call counts as one.
#pragma once

#include "pg/compat.h"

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
class CallSite
{
public:
    CallSite(Oid function, Via via) : function(function), via(via) {}

    // Whether checks stamped `checked` were made during this call's statement and for its caller.
    bool trusts(const Stamp &checked) const
    {
        return has_valid_stamp() && checked.serial >= stamp_.serial &&
               checked.caller == stamp_.caller;
    }

    // The stamp for checks that are made now.
    Stamp stamp_checks();

    // The hot path can afford only one comparison. So a site that trusts its generator's checks can
    // be marked *warm*, which lets it skip them. It stays warm until this backend calls cool_all(),
    // as it does whenever it discards any generator's checks.
    bool is_warm() const { return likely(warm_at_ == drops_); }
    void warm_if_trusted(const Stamp &checked) { warm_at_ = trusts(checked) ? drops_ : 0; }
    void cool() { warm_at_ = 0; }
    static void cool_all() { ++drops_; }

    // The function that an error message should name: `own`, or nextval() for a served call.
    const char *command(const char *own) const
    {
        return via == Via::own_function ? own : "nextval()";
    }

    Oid function;
    const Via via;
    void *generator = nullptr; // for the generator's own use

private:
    bool has_valid_stamp() const
    {
        return !can_outlive_statement_ && stamp_.serial > stale_through_;
    }
    static void expect_end_of_message();

    static inline uint64 last_serial_;
    static inline uint64 stale_through_; // the last serial of the client's previous message
    static inline uint64 drops_ = 1;

    Stamp stamp_{};
    bool can_outlive_statement_ = false;
    uint64 warm_at_ = 0;
};

// Discards a generator's checks. Never clear a Stamp in another way, or warm sites would go on
// relying on it.
inline void distrust(Stamp &checked)
{
    checked = {};
    CallSite::cool_all();
}

CallSite *new_call_site(FunctionCallInfo fcinfo, MemoryContext context);

// The call's site if it is warm, and otherwise null.
inline CallSite *warm_site(FunctionCallInfo fcinfo)
{
    auto *site = static_cast<CallSite *>(fcinfo->flinfo->fn_extra);
    return likely(site != nullptr) && site->is_warm() ? site : nullptr;
}

} // namespace snowflake
