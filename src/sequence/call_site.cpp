#include "sequence/call_site.h"

#include "pg/catalog.h"
#include "pg/transaction.h"
#include "sequence/cluster.h"
#include "sequence/lastval.h"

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

// Makes all stamps expire when the client's current message ends. A backend resets MessageContext
// before it reads the next message. A worker has no client, and no such context.
void expect_end_of_message()
{
    static MemoryContextCallback callback;
    if (callback.func != nullptr || MessageContext == nullptr)
        return;
    callback.func = [](void *) {
        callback.func = nullptr;
        CallSite::expire_stamps();
    };
    MemoryContextRegisterResetCallback(MessageContext, &callback);
}

Oid find_copy_variant(Oid generator, Oid schema, const char *name)
{
    Oid *types = nullptr;
    int count = 0;
    get_func_signature(generator, &types, &count);
    types = static_cast<Oid *>(repalloc(types, (count + 2) * sizeof(Oid)));
    types[count] = OIDOID;
    types[count + 1] = INTERNALOID;
    const Oid found = find_function(schema, psprintf("%s_for_copy", name), types, count + 2);
    // A catalog of release 1.1 has the other name.
    return OidIsValid(found) ? found
                             : find_function(schema, psprintf("%s_twin", name), types, count + 2);
}

// Wraps the call as COALESCE(call, a NextValueExpr). The call never returns null, so the second
// argument is never evaluated. But it makes the expression volatile to every test except COPY's, so
// that inlining a function does not copy the call to each place that uses its argument.
Node *keep_volatile(FuncExpr *call)
{
    NextValueExpr *unreached = makeNode(NextValueExpr);
    unreached->typeId = INT8OID;

    CoalesceExpr *whole = makeNode(CoalesceExpr);
    whole->coalescetype = INT8OID;
    whole->args = lappend(lappend(NIL, call), unreached);
    whole->location = -1;
    return reinterpret_cast<Node *>(whole);
}

// PostgreSQL has no hook for a change of settings, but each setting has a place for one.
template <typename Setting, typename Value, const char *name>
void expire_stamps_on_change()
{
    auto *setting = typed_setting<Setting>(find_setting(name));
    static const auto next = setting->assign_hook;
    setting->assign_hook = [](Value value, void *extra) {
        if (next != nullptr)
            next(value, extra);
        CallSite::expire_stamps();
    };
}

} // namespace

void watch_callers()
{
    static constexpr char role[] = "role", user[] = "session_authorization",
                          commit[] = "synchronous_commit", read_only[] = "transaction_read_only";
    expire_stamps_on_change<config_string, const char *, role>();
    expire_stamps_on_change<config_string, const char *, user>();
    expire_stamps_on_change<config_enum, int, commit>();
    expire_stamps_on_change<config_bool, bool, read_only>();
}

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

const char *CallSite::command() const
{
    return via == Via::own_function ? psprintf("%s()", get_func_name(function)) : "nextval()";
}

void CallSite::require_may_draw() const
{
    if (unlikely(!may_draw()))
        require_writable(command());
    if (unlikely(cluster_hooks != nullptr))
        cluster_hooks->check_draw();
}

Datum simplify_for_copy(FunctionCallInfo fcinfo, const char *name)
{
    // Only COPY's request gets the variant. A query keeps the call, so that its plan shows what the
    // user wrote. Other libraries simplify with no planner root too, and then take the result apart
    // or send it to another server as text. But COPY does it in a memory context of its own.
    const auto *request = reinterpret_cast<SupportRequestSimplify *>(PG_GETARG_POINTER(0));
    if (!IsA(request, SupportRequestSimplify))
        PG_RETURN_POINTER(nullptr);
    if (request->root != nullptr)
        PG_RETURN_POINTER(plan_key_call(*request->root, *request->fcall));
    if (strcmp(CurrentMemoryContext->name, "COPY") != 0)
        PG_RETURN_POINTER(nullptr);

    // Without the privilege the call stays, and fails before the first row.
    const FuncExpr &call = *request->fcall;
    const Oid variant =
        find_copy_variant(call.funcid, get_func_namespace(fcinfo->flinfo->fn_oid), name);
    if (!OidIsValid(variant) || !may_execute(call.funcid))
        PG_RETURN_POINTER(nullptr);

    Const *generator =
        makeConst(OIDOID, -1, InvalidOid, sizeof(Oid), ObjectIdGetDatum(call.funcid), false, true);
    PG_RETURN_POINTER(keep_volatile(
        make_internal_call(variant, INT8OID, lappend(list_copy(call.args), generator))));
}

CallSite &generator_site(FunctionCallInfo fcinfo, int arguments)
{
    FmgrInfo &called = *fcinfo->flinfo;
    if (called.fn_extra == nullptr) {
        CallSite *site = new_call_site(called.fn_oid, Via::own_function, called.fn_mcxt);
        if (PG_NARGS() > arguments) {
            // The privilege is checked again, because a domain's constraints are simplified once
            // and then evaluated for every role.
            site->function = PG_GETARG_OID(arguments);
            require_function_execute(site->function);
            InvokeFunctionExecuteHook(site->function);
        }
        called.fn_extra = site;
    }
    // COPY does not say which table it fills, so each of its defaults counts as a key's.
    if (PG_NARGS() > arguments || is_key_call(called))
        note_key_drawn();
    return *static_cast<CallSite *>(called.fn_extra);
}

} // namespace snowflake
