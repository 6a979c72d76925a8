#include "bind/serve.h"

#include "bind/last_value.h"
#include "bind/replacements.h"
#include "pg/catalog.h"

namespace snowflake
{
namespace
{

struct Pass {
    List **copy_sequences = nullptr; // set only for a default of COPY
    const TargetEntry *spared = nullptr;
    bool has_identity_left = false;
};

// The sequence in a call's first argument, or InvalidOid if that is not a constant.
Oid constant_sequence(const List *arguments)
{
    const auto *first = arguments != NIL ? static_cast<Const *>(linitial(arguments)) : nullptr;
    return first != nullptr && IsA(first, Const) && !first->constisnull
               ? DatumGetObjectId(first->constvalue)
               : InvalidOid;
}

void note_sequence(const Pass &pass, const List *arguments)
{
    if (pass.copy_sequences != nullptr)
        *pass.copy_sequences = lappend_oid(*pass.copy_sequences, constant_sequence(arguments));
}

Expr *identity_call(const Pass &pass, NextValueExpr &identity)
{
    const std::optional<Replacements> functions = replacements();
    if (!functions)
        return &identity.xpr;

    Const *sequence = makeConst(REGCLASSOID, -1, InvalidOid, sizeof(Oid),
                                ObjectIdGetDatum(identity.seqid), false, true);
    FuncExpr *call =
        make_internal_call(functions->identity_nextval(), INT8OID, lappend(NIL, sequence));
    note_sequence(pass, call->args);
    if (identity.typeId != INT8OID)
        call = makeFuncExpr(identity.typeId == INT4OID ? F_INT4_INT8 : F_INT2_INT8, identity.typeId,
                            lappend(NIL, call), InvalidOid, InvalidOid, COERCE_IMPLICIT_CAST);
    return &call->xpr;
}

// A default argument can hold a sequence call. The planner would add the defaults too, but only
// after this pass.
void add_default_arguments(FuncExpr &call)
{
    HeapTuple row = SearchSysCache1(PROCOID, ObjectIdGetDatum(call.funcid));
    if (!HeapTupleIsValid(row))
        elog(ERROR, "cache lookup failed for function %u", call.funcid);
    if (list_length(call.args) < reinterpret_cast<Form_pg_proc>(GETSTRUCT(row))->pronargs)
        call.args = expand_function_arguments(call.args, false, call.funcresulttype, row);
    ReleaseSysCache(row);
}

void serve_call(const Pass &pass, FuncExpr &call)
{
    if (call.funcid >= FirstNormalObjectId) {
        add_default_arguments(call);
    } else if (is_sequence_function(call.funcid)) {
        if (const std::optional<Replacements> functions = replacements()) {
            call.funcid = functions->replacement_of(call.funcid);
            note_sequence(pass, call.args);
        }
    } else {
        serve_last_value(call);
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
        if (castNode(TargetEntry, node) == pass.spared)
            return false;
        if (Expr *&value = castNode(TargetEntry, node)->expr; IsA(value, NextValueExpr)) {
            value = identity_call(pass, *castNode(NextValueExpr, value));
            return false;
        }
    } else if (IsA(node, NextValueExpr)) {
        pass.has_identity_left = true;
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

Node *serve(void *tree, Pass pass)
{
    auto *node = static_cast<Node *>(tree);
    serve_in_place(node, &pass);
    return pass.has_identity_left ? serve_identities(node, &pass) : node;
}

bool serve_lastval_and_setval(Node *node, void *context)
{
    if (node == nullptr)
        return false;
    if (IsA(node, Query))
        return query_tree_walker(castNode(Query, node), tree_callback(serve_lastval_and_setval),
                                 context, 0);
    if (IsA(node, FuncExpr)) {
        Oid &function = castNode(FuncExpr, node)->funcid;
        if (is_sequence_function(function) && function != F_NEXTVAL && function != F_CURRVAL) {
            if (const std::optional<Replacements> functions = replacements_without_preloading())
                function = functions->replacement_of(function);
        }
    }
    return expression_tree_walker(node, tree_callback(serve_lastval_and_setval), context);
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
void allow_batches(Node *expression, const Replacements &functions)
{
    auto *call = reinterpret_cast<FuncExpr *>(under_casts(expression));
    if (!IsA(call, FuncExpr))
        return;
    const bool is_identity = call->funcid == functions.identity_nextval();
    if (is_identity || call->funcid == functions.nextval)
        *call = *make_internal_call(
            functions.find("copy_nextval", {REGCLASSOID, BOOLOID, INTERNALOID}), INT8OID,
            lappend(lappend(NIL, linitial(call->args)), makeBoolConst(is_identity, false)));
}

// The arguments of EXECUTE are still raw parse trees, so a call is served by putting the
// replacements' schema into its name. The parser is asked first whether the name leads to
// PostgreSQL's function. If it does, the replacement of the same name takes the same arguments.
bool serve_by_name(Node *node, void *parse_state)
{
    if (node == nullptr || IsA(node, SubLink)) // EXECUTE refuses a subquery
        return false;
    if (IsA(node, FuncCall)) {
        FuncCall *call = castNode(FuncCall, node);
        void *name = llast(call->funcname);
        if (mentions_sequence_function(strVal(name))) {
            Node *parsed = transformExpr(static_cast<ParseState *>(parse_state),
                                         static_cast<Node *>(copyObjectImpl(call)),
                                         EXPR_KIND_EXECUTE_PARAMETER);
            if (IsA(parsed, FuncExpr) && is_sequence_function(castNode(FuncExpr, parsed)->funcid) &&
                replacements())
                call->funcname =
                    lappend(lappend(NIL, makeString(pstrdup(replacement_schema))), name);
        }
    }
    return raw_expression_tree_walker(node, tree_callback(serve_by_name), parse_state);
}

// The EXECUTE that a statement is or holds, or null.
ExecuteStmt *execute_in(Node *statement)
{
    switch (statement != nullptr ? nodeTag(statement) : T_Invalid) {
    case T_ExecuteStmt:
        return castNode(ExecuteStmt, statement);
    case T_ExplainStmt:
        return execute_in(castNode(ExplainStmt, statement)->query);
    case T_CreateTableAsStmt:
        return execute_in(castNode(CreateTableAsStmt, statement)->query);
    case T_Query:
        return execute_in(castNode(Query, statement)->utilityStmt);
    default:
        return nullptr;
    }
}

bool has_sequence_call(Node *node, void *context)
{
    if (node == nullptr)
        return false;
    if (IsA(node, Query))
        return query_tree_walker(castNode(Query, node), tree_callback(has_sequence_call), context,
                                 0);
    return (IsA(node, FuncExpr) && is_sequence_function(castNode(FuncExpr, node)->funcid)) ||
           expression_tree_walker(node, tree_callback(has_sequence_call), context);
}

bool may_have_sequence_call(HeapTuple function)
{
    bool is_null = false;
    const Datum tree = SysCacheGetAttr(PROCOID, function, Anum_pg_proc_prosqlbody, &is_null);
    if (!is_null)
        return has_sequence_call(static_cast<Node *>(stringToNode(TextDatumGetCString(tree))),
                                 nullptr);
    const Datum source = SysCacheGetAttr(PROCOID, function, Anum_pg_proc_prosrc, &is_null);
    return mentions_sequence_function(TextDatumGetCString(source));
}

// The planner inlines no body that is more volatile than its function is declared to be, except
// that of a function which returns a set.
bool may_inline_volatile_body(HeapTuple function)
{
    const auto *definition = reinterpret_cast<Form_pg_proc>(GETSTRUCT(function));
    return definition->prolang == SQLlanguageId &&
           (definition->provolatile == PROVOLATILE_VOLATILE) != definition->proretset;
}

bool could_hide_a_call(Oid function)
{
    HeapTuple row = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
    if (!HeapTupleIsValid(row))
        return false;

    const bool result =
        may_inline_volatile_body(row) &&
        (is_preloaded ? may_have_replacements() && may_have_sequence_call(row) && replacements()
                      : may_have_sequence_call(row) && replacements_without_preloading());
    ReleaseSysCache(row);
    return result;
}

} // namespace

Oid sequence_drawn_by(const TargetEntry *entry)
{
    Node *value = under_casts(reinterpret_cast<Node *>(entry->expr));
    if (IsA(value, NextValueExpr))
        return castNode(NextValueExpr, value)->seqid;
    if (IsA(value, FuncExpr) && castNode(FuncExpr, value)->funcid == F_NEXTVAL)
        return constant_sequence(castNode(FuncExpr, value)->args);
    return InvalidOid;
}

Query *serve_query(Query *query, const TargetEntry *spared)
{
    return reinterpret_cast<Query *>(serve(query, {nullptr, spared}));
}

void serve_planned_draw(TargetEntry &entry)
{
    entry.expr = reinterpret_cast<Expr *>(serve(entry.expr, {}));
}

void serve_without_preloading(Query *query)
{
    serve_lastval_and_setval(reinterpret_cast<Node *>(query), nullptr);
}

bool has_unplanned_arguments(Node *statement)
{
    const ExecuteStmt *execute = execute_in(statement);
    return IsA(statement, CallStmt) || (execute != nullptr && execute->params != NIL);
}

void serve_arguments(Node *statement, const char *source)
{
    if (IsA(statement, CallStmt)) {
        serve(castNode(CallStmt, statement)->funcexpr->args, {});
        return;
    }
    ParseState *parse_state = make_parsestate(nullptr);
    parse_state->p_sourcetext = source;
    serve_by_name(reinterpret_cast<Node *>(execute_in(statement)->params), parse_state);
    free_parsestate(parse_state);
}

Node *serve_copy_default(Node *expression, List *&sequences)
{
    const int calls = list_length(sequences);
    expression = serve(expression, {&sequences});
    if (const auto functions = list_length(sequences) > calls ? replacements() : std::nullopt)
        allow_batches(expression, *functions);
    return expression;
}

// The last answer is kept, because every statement asks about each function that it calls, and that
// includes the generators and the replacements.
bool must_not_be_inlined(Oid function)
{
    if (!is_preloaded) // nothing counts function_changes
        return could_hide_a_call(function);

    static Oid last_function;
    static Cached<bool> answer;
    if (std::exchange(last_function, function) != function)
        answer = {};
    return answer.get(function_changes, [function] { return could_hide_a_call(function); });
}

} // namespace snowflake
