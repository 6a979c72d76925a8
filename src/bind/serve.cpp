#include "bind/serve.h"

#include "bind/first_binding.h"
#include "bind/last_value.h"
#include "bind/replacements.h"
#include "pg/catalog.h"
#include "pg/function.h"
#include "sequence/lastval.h"
#include "sequence/open_sequence.h"

namespace snowflake
{
namespace
{

// Whether this connection has made a key with one of our generators. See sequence/lastval.h.
bool makes_keys;

// Whether a plan may have a native setval() of a sequence that it computes. Nothing invalidates
// such a plan when that sequence is parked, so any change to a sequence must drop it.
bool has_native_setval_of_any;

// Looks at one sequence, or at all if `relid` is InvalidOid.
bool has_parked_increment(Oid relid)
{
    ScanKeyData key;
    ScanKeyInit(&key, Anum_pg_sequence_seqrelid, BTEqualStrategyNumber, F_OIDEQ,
                ObjectIdGetDatum(relid));
    Relation catalog = table_open(SequenceRelationId, AccessShareLock);
    SysScanDesc scan = systable_beginscan(catalog, SequenceRelidIndexId, OidIsValid(relid), nullptr,
                                          OidIsValid(relid) ? 1 : 0, &key);
    bool found = false;
    for (HeapTuple row; !found && (row = systable_getnext(scan)) != nullptr;)
        found =
            reinterpret_cast<Form_pg_sequence>(GETSTRUCT(row))->seqincrement == parked_increment;
    systable_endscan(scan);
    table_close(catalog, AccessShareLock);
    return found;
}

bool may_be_parked(Oid relid)
{
    if (OidIsValid(relid))
        return has_parked_increment(relid);
    static Cached<bool> has_any;
    const bool result =
        has_any.get(catalog_version, [] { return has_parked_increment(InvalidOid); });
    has_native_setval_of_any |= !result;
    return result;
}

struct Pass {
    bool is_changed = false;
    bool has_identity_left = false;
    bool calls_binder = false;
};

// The sequence in a call's first argument, or InvalidOid if that is not a constant.
Oid constant_sequence(const List *arguments)
{
    const auto *first = arguments != NIL ? static_cast<Const *>(linitial(arguments)) : nullptr;
    return first != nullptr && IsA(first, Const) && !first->constisnull
               ? DatumGetObjectId(first->constvalue)
               : InvalidOid;
}

Expr *identity_call(Pass &pass, NextValueExpr &identity)
{
    // One that names no sequence is never evaluated, and only marks its expression as a draw.
    if (identity.seqid < FirstNormalObjectId || !is_served(F_NEXTVAL, identity.seqid))
        return &identity.xpr;

    Const *sequence = makeConst(REGCLASSOID, -1, InvalidOid, sizeof(Oid),
                                ObjectIdGetDatum(identity.seqid), false, true);
    FuncExpr *call = make_internal_call(identity_replacement(), INT8OID, lappend(NIL, sequence));
    if (identity.typeId != INT8OID)
        call = makeFuncExpr(identity.typeId == INT4OID ? F_INT4_INT8 : F_INT2_INT8, identity.typeId,
                            lappend(NIL, call), InvalidOid, InvalidOid, COERCE_IMPLICIT_CAST);
    pass.is_changed = true;
    return &call->xpr;
}

bool is_call_to_serve(const FuncExpr &call)
{
    return is_sequence_function(call.funcid) &&
           is_served(call.funcid, constant_sequence(call.args));
}

bool finds_call_to_serve(Node *node, void *context)
{
    if (node == nullptr)
        return false;
    if (IsA(node, Query))
        return query_tree_walker(castNode(Query, node), tree_callback(finds_call_to_serve), context,
                                 0);
    if (IsA(node, FuncExpr)) {
        if (is_call_to_serve(*castNode(FuncExpr, node)) ||
            (reads_last_value(castNode(FuncExpr, node)->funcid) && serves_calls(Effect::reads)))
            return true;
        if (List *all = with_default_arguments(*castNode(FuncExpr, node)); all != NIL)
            node = reinterpret_cast<Node *>(all);
    }
    return expression_tree_walker(node, tree_callback(finds_call_to_serve), context);
}

bool has_maximum(Node *node, void *context)
{
    if (node == nullptr)
        return false;
    if (IsA(node, Query))
        return query_tree_walker(castNode(Query, node), tree_callback(has_maximum), context, 0);
    return (IsA(node, Aggref) &&
            strcmp(get_func_name(castNode(Aggref, node)->aggfnoid), "max") == 0) ||
           expression_tree_walker(node, tree_callback(has_maximum), context);
}

// Another function of such a name does no harm, since it only has the transaction's calls served.
bool is_binder(Oid function)
{
    const std::string_view name = get_func_name(function);
    return name == "snowflake_bind" || name == "segment_bind";
}

void serve_call(Pass &pass, FuncExpr &call)
{
    if (is_call_to_serve(call)) {
        if (list_length(call.args) > 1 &&
            has_maximum(static_cast<Node *>(lsecond(call.args)), nullptr))
            call.location = maximum_note;
        call.funcid = replacement_of(call.funcid);
        pass.is_changed = true;
    } else if (call.funcid < FirstNormalObjectId) {
        serve_last_value(call);
    } else if (call.funcresulttype == VOIDOID && is_binder(call.funcid)) {
        pass.calls_binder = true;
    } else if (List *all = with_default_arguments(call); has_call_to_serve(all)) {
        // The planner would add the defaults too, but only after this pass.
        call.args = all;
    }
}

// Every query passes through this walker, so it copies nothing. A walker can replace an identity
// only where it is a whole entry of a target list. That is the usual place, and the others are left
// to serve_identities().
bool serve_in_place(Node *node, void *context)
{
    auto &pass = *static_cast<Pass *>(context);
    if (node == nullptr || IsA(node, Var) || IsA(node, Const))
        return false;
    if (IsA(node, Query)) {
        serve_last_values(*castNode(Query, node));
        return query_tree_walker(castNode(Query, node), tree_callback(serve_in_place), context, 0);
    }

    if (IsA(node, FuncExpr)) {
        serve_call(pass, *castNode(FuncExpr, node));
    } else if (IsA(node, TargetEntry)) {
        if (Expr *&value = castNode(TargetEntry, node)->expr; IsA(value, NextValueExpr)) {
            value = identity_call(pass, *castNode(NextValueExpr, value));
            return false;
        }
    } else if (IsA(node, NextValueExpr)) {
        pass.has_identity_left = is_served(F_NEXTVAL, InvalidOid);
    }
    return expression_tree_walker(node, tree_callback(serve_in_place), context);
}

Node *serve_identities(Node *node, void *context)
{
    if (node == nullptr)
        return nullptr;
    if (IsA(node, Query))
        return reinterpret_cast<Node *>(query_tree_mutator(
            castNode(Query, node), tree_callback(serve_identities), context, QTW_DONT_COPY_QUERY));
    if (IsA(node, NextValueExpr))
        return reinterpret_cast<Node *>(
            identity_call(*static_cast<Pass *>(context), *castNode(NextValueExpr, node)));
    return expression_tree_mutator(node, tree_callback(serve_identities), context);
}

Node *serve(void *tree, Pass &pass)
{
    auto *node = static_cast<Node *>(tree);
    serve_in_place(node, &pass);

    // The statement may draw after it has made the first binding. So may the later statements of a
    // SQL function, which before PostgreSQL 18 are all planned before the first runs.
    if (pass.calls_binder && is_preloaded && !is_binding_transaction()) {
        expect_binding();
        serve_in_place(node, &pass);
    }
    return pass.has_identity_left ? serve_identities(node, &pass) : node;
}

// For a query that the planner has begun to change.
bool serve_late(Node *node, void *context)
{
    if (node == nullptr)
        return false;
    if (IsA(node, Query))
        return query_tree_walker(castNode(Query, node), tree_callback(serve_late), context, 0);
    if (auto *call = reinterpret_cast<FuncExpr *>(node);
        IsA(node, FuncExpr) && is_call_to_serve(*call))
        call->funcid = replacement_of(call->funcid);
    return expression_tree_walker(node, tree_callback(serve_late), context);
}

// The expression under PostgreSQL's own casts, each of which evaluates it once.
Node *under_casts(Node *node)
{
    void *inner = nullptr;
    if (IsA(node, CoerceToDomain))
        inner = castNode(CoerceToDomain, node)->arg;
    else if (IsA(node, CoerceViaIO))
        inner = castNode(CoerceViaIO, node)->arg;
    else if (IsA(node, RelabelType))
        inner = castNode(RelabelType, node)->arg;
    else if (const auto *call = reinterpret_cast<FuncExpr *>(node);
             IsA(node, FuncExpr) && call->funcid < FirstNormalObjectId &&
             (call->funcformat == COERCE_IMPLICIT_CAST || call->funcformat == COERCE_EXPLICIT_CAST))
        inner = linitial(call->args);
    return inner != nullptr ? under_casts(static_cast<Node *>(inner)) : node;
}

// COPY batches rows unless a default calls a volatile function other than nextval(). So the draw is
// replaced with copy_nextval(), which is declared STABLE. That is safe only if the draw is the
// whole default: within a larger expression, the planner could copy a stable call to each place
// where an inlined function uses its argument.
void allow_batches(Node *expression)
{
    auto *call = reinterpret_cast<FuncExpr *>(under_casts(expression));
    if (!IsA(call, FuncExpr))
        return;
    const bool is_identity = call->funcid == identity_replacement();
    if (is_identity || call->funcid == replacement_of(F_NEXTVAL))
        *call = *make_internal_call(
            find_replacement("copy_nextval", {REGCLASSOID, BOOLOID, INTERNALOID}), INT8OID,
            lappend(lappend(NIL, linitial(call->args)), makeBoolConst(is_identity, false)));
}

} // namespace

bool is_served(Oid function, Oid sequence)
{
    const bool is_setval =
        function == F_SETVAL_REGCLASS_INT8 || function == F_SETVAL_REGCLASS_INT8_BOOL;
    if (serves_calls(function == F_NEXTVAL || is_setval ? Effect::writes : Effect::reads))
        return true;
    if (is_setval)
        return has_replacements() && (!is_preloaded || may_be_parked(sequence));
    return function == F_LASTVAL && makes_keys && has_replacements();
}

List *with_default_arguments(const FuncExpr &call)
{
    if (call.funcid < FirstNormalObjectId)
        return NIL;
    HeapTuple row = SearchSysCache1(PROCOID, ObjectIdGetDatum(call.funcid));
    if (!HeapTupleIsValid(row))
        elog(ERROR, "cache lookup failed for function %u", call.funcid);
    List *all = list_length(call.args) < reinterpret_cast<Form_pg_proc>(GETSTRUCT(row))->pronargs
                    ? expand_function_arguments(call.args, false, call.funcresulttype, row)
                    : NIL;
    ReleaseSysCache(row);
    return all;
}

Query *serve_query(Query *query)
{
    Pass pass;
    return reinterpret_cast<Query *>(serve(query, pass));
}

bool sets_to_maximum(const FmgrInfo &setval)
{
    return has_note(setval, maximum_note);
}

bool has_call_to_serve(void *expression)
{
    return finds_call_to_serve(static_cast<Node *>(expression), nullptr);
}

void serve_expression(void *expression)
{
    Pass pass;
    serve(expression, pass);
}

Node *serve_copy_default(Node *expression, bool &is_changed)
{
    Pass pass;
    expression = serve(expression, pass);
    is_changed = pass.is_changed;
    if (is_changed)
        allow_batches(expression);
    return expression;
}

void prepare_to_serve()
{
    CacheRegisterSyscacheCallback(
        SEQRELID,
        [](Datum, CacheId, uint32) {
            if (std::exchange(has_native_setval_of_any, false))
                ResetPlanCache();
        },
        0);

    first_key_hook = [](Query *query) {
        makes_keys = true;
        ResetPlanCache();
        serve_late(reinterpret_cast<Node *>(query), nullptr);
    };
}

} // namespace snowflake
