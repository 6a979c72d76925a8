// The places where a generator is called, and telling one statement from the next.
//
// A generator checks the caller's privileges and the sequence's page once in each statement, and
// may then use what it has cached until the statement ends. Without preloading, no hook says when a
// statement ends. But the executor builds every statement's expressions afresh, so a call whose
// fn_extra is empty belongs to a new statement. A query that a client fetches in parts counts as a
// new statement with each message, and in a cursor each call counts as one.
#pragma once

#include "pg/function.h"

namespace snowflake
{

struct LocalCounter;
struct SessionSequence;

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

    // Makes every site go on as if a new statement had begun.
    static void expire_stamps()
    {
        expired_through_ = last_serial_;
        close_fast_paths();
    }

    // A call in a busy statement can afford only one comparison. So a site that trusts its
    // generator's checks gets a fast path, which skips them. This backend closes all fast paths
    // whenever it discards any generator's checks.
    bool has_fast_path() const { return likely(fast_path_ == open_fast_path_); }
    void open_fast_path(const Stamp &checked)
    {
        fast_path_ = trusts(checked) ? open_fast_path_ : 0;
    }
    void close_fast_path() { fast_path_ = 0; }
    static void close_fast_paths() { ++open_fast_path_; }

    // The function that the user wrote, for an error message.
    const char *command() const;

    // Raises an error unless this transaction and this process may draw.
    void require_may_draw() const;

    Oid function;
    const Via via;

    // What the last call drew from. Only a fast path may rely on these.
    SessionSequence *sequence = nullptr;
    LocalCounter *counter = nullptr;

private:
    bool has_valid_stamp() const
    {
        return !can_outlive_statement_ && stamp_.serial > expired_through_;
    }

    static inline uint64 last_serial_;
    static inline uint64 expired_through_;
    static inline uint64 open_fast_path_ = 1;

    Stamp stamp_{};
    bool can_outlive_statement_ = false;
    uint64 fast_path_ = 0;
};

// Makes all stamps expire when a statement changes its own role, its synchronous_commit, or whether
// it may write. Call it while the library loads.
void watch_callers();

// Discards a generator's checks. Never clear a Stamp in another way, or a fast path would go on
// relying on it.
inline void distrust(Stamp &checked)
{
    checked = {};
    CallSite::close_fast_paths();
}

inline CallSite *new_call_site(Oid function, Via via, MemoryContext context)
{
    return new (MemoryContextAlloc(context, sizeof(CallSite))) CallSite(function, via);
}

// The call's site if it has a fast path, and otherwise null.
inline CallSite *fast_site(FunctionCallInfo fcinfo)
{
    auto *site = static_cast<CallSite *>(fcinfo->flinfo->fn_extra);
    return likely(site != nullptr) && site->has_fast_path() ? site : nullptr;
}

// The body of a generator's support function, which lets COPY batch its rows.
//
// COPY inserts row by row if a default calls any volatile function but nextval(), because that
// function might read the table. Our generators do not read it. So when COPY simplifies the
// default, the call is replaced with one of `name`_for_copy: the same generator, declared STABLE,
// which cannot be called from SQL. It takes the generator's arguments, then the generator's OID,
// then a null of type internal. In a query, the call goes through plan_key_call().
Datum simplify_for_copy(FunctionCallInfo fcinfo, const char *name);

// The site of a generator that takes `arguments` arguments, or of its variant for COPY. For that
// variant, this first makes the checks that the executor would have made on the generator. If the
// call makes a key, this also tells lastval().
CallSite &generator_site(FunctionCallInfo fcinfo, int arguments);

// Returns `n` IDs one call at a time, in constant memory. Calls check(site, n) once, and then
// next(site) for each row.
template <typename Check, typename Next>
Datum stream_ids(FunctionCallInfo fcinfo, int count_index, Check check, Next next)
{
    if (unlikely(SRF_IS_FIRSTCALL())) {
        const int64 count = count_argument(fcinfo, count_index, 0);
        FuncCallContext *stream = SRF_FIRSTCALL_INIT();
        CallSite *site =
            new_call_site(fcinfo->flinfo->fn_oid, Via::own_function, stream->multi_call_memory_ctx);
        stream->user_fctx = site;
        stream->max_calls = count;
        check(*site, count);
    }

    FuncCallContext *stream = SRF_PERCALL_SETUP();
    if (stream->call_cntr == stream->max_calls)
        SRF_RETURN_DONE(stream);
    const int64 id = next(*static_cast<CallSite *>(stream->user_fctx));
    SRF_RETURN_NEXT(stream, Int64GetDatum(id));
}

} // namespace snowflake
