// Where in a cluster a statement's draws are made.

#include "bind/replacements.h"
#include "bind/serve.h"
#include "citus/citus.h"
#include "citus/metadata.h"
#include "pg/function.h"
#include "pg/spi.h"
#include "sequence/lastval.h"
#include "sequence/session.h"

namespace snowflake::citus
{
namespace
{

// Whether it is a generator, or another function of ours that gives or sets a connection's value.
bool is_own_draw(const FuncExpr &call)
{
    if (call.funcid < FirstNormalObjectId || call.funcresulttype != INT8OID || call.funcretset)
        return false;
    HeapTuple row = SearchSysCache1(PROCOID, ObjectIdGetDatum(call.funcid));
    if (!HeapTupleIsValid(row))
        elog(ERROR, "cache lookup failed for function %u", call.funcid);
    const auto *function = reinterpret_cast<Form_pg_proc>(GETSTRUCT(row));
    const bool result = function->prolang == ClanguageId &&
                        function->provolatile == PROVOLATILE_VOLATILE && has_own_symbol(row);
    ReleaseSysCache(row);
    return result;
}

struct Search {
    List *calls = NIL;
    List *queries = NIL; // for each call, the query that it is in
    List *tables = NIL;
    Query *current = nullptr;
};

// Citus plans the parts of some queries again, and their calls are pinned already.
bool find_draws(Node *node, void *context)
{
    auto &search = *static_cast<Search *>(context);
    if (node == nullptr ||
        (IsA(node, FuncExpr) && castNode(FuncExpr, node)->location == pinned_note))
        return false;

    if (IsA(node, Query)) {
        Query *outer = std::exchange(search.current, castNode(Query, node));
        foreach_ptr(RangeTblEntry, entry, search.current->rtable) {
            if (entry->rtekind == RTE_RELATION)
                search.tables = lappend_oid(search.tables, entry->relid);
        }
        query_tree_walker(search.current, tree_callback(find_draws), context, 0);
        search.current = outer;
        return false;
    }
    if (IsA(node, FuncExpr) && is_own_draw(*castNode(FuncExpr, node))) {
        search.calls = lappend(search.calls, node);
        search.queries = lappend(search.queries, search.current);
    }
    return expression_tree_walker(node, tree_callback(find_draws), context);
}

FuncExpr *builtin_call(Oid function, Oid result_type, List *arguments)
{
    return makeFuncExpr(function, result_type, arguments, InvalidOid, InvalidOid,
                        COERCE_EXPLICIT_CALL);
}

// Makes it int8up(CASE WHEN pg_backend_pid() IS NULL THEN nextval('pg_class') ELSE call END).
//
// Citus keeps an expression on the node that plans it only if it finds a nextval() there. This one
// is never reached, but no planner can know that. Citus would evaluate each arm of a bare CASE,
// whereas it evaluates a function's call as a whole.
void pin(FuncExpr &call)
{
    NullTest *never = makeNode(NullTest);
    never->arg = &builtin_call(F_PG_BACKEND_PID, INT4OID, NIL)->xpr;
    never->nulltesttype = IS_NULL;
    never->location = -1;

    NextValueExpr *unreached = makeNode(NextValueExpr);
    unreached->seqid = RelationRelationId;
    unreached->typeId = INT8OID;

    CaseWhen *arm = makeNode(CaseWhen);
    arm->expr = &never->xpr;
    arm->result = &unreached->xpr;
    arm->location = -1;

    FuncExpr *moved = makeNode(FuncExpr);
    *moved = call;
    CaseExpr *choice = makeNode(CaseExpr);
    choice->casetype = INT8OID;
    choice->args = lappend(NIL, arm);
    choice->defresult = &moved->xpr;
    choice->location = -1;

    call = *builtin_call(F_INT8UP, INT8OID, lappend(NIL, choice));
    call.location = pinned_note;
}

// Citus evaluates all of such an insert on the node that plans it, and compiles each row's calls.
bool inserts_values(const Query &query)
{
    foreach_ptr(RangeTblEntry, entry, query.rtable) {
        if (entry->rtekind != RTE_RELATION && entry->rtekind != RTE_VALUES)
            return false;
    }
    return query.commandType == CMD_INSERT && !query.hasSubLinks && query.cteList == NIL;
}

Oid rewritten_table;
LocalTransactionId rewritten_in = InvalidLocalTransactionId;

} // namespace

void keep_draws_here(Query &query)
{
    Search search;
    find_draws(reinterpret_cast<Node *>(&query), &search);
    bool is_distributed = false;
    foreach_oid(table, search.calls != NIL ? search.tables : NIL)
        is_distributed = is_distributed || is_citus_table(table);
    if (!is_distributed)
        return;

    for (int index = 0; index < list_length(search.calls); ++index) {
        FuncExpr &call = *list_nth_node(FuncExpr, search.calls, index);
        const Query &holder = *list_nth_node(Query, search.queries, index);

        // Citus evaluates its own copy of the query, which no support function has seen. It would
        // also add the default arguments for each row again.
        if (OidIsValid(get_func_support(call.funcid)) && makes_key(holder, query))
            call.location = key_call_note;
        if (List *all = with_default_arguments(call); all != NIL)
            call.args = all;
        if (!inserts_values(holder))
            pin(call);
    }
}

void note_rewrite()
{
    const Oid table = DatumGetObjectId(OidFunctionCall0(F_PG_EVENT_TRIGGER_TABLE_REWRITE_OID));
    if (count_placements(table) > 1) {
        rewritten_table = table;
        rewritten_in = local_transaction_id();
        note_catalog_change(); // so that the next draw makes all its checks
    }
}

// The rewrite lasts for as long as it has the table open.
void check_draw()
{
    Relation table =
        rewritten_in == local_transaction_id() ? RelationIdGetRelation(rewritten_table) : nullptr;
    if (table == nullptr)
        return;
    const bool is_in_rewrite = table->rd_refcnt > 1;
    RelationClose(table);
    if (is_in_rewrite)
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("cannot generate IDs for the rows of replicated shard %s",
                       shown_name(rewritten_table)),
                errdetail("Each node would give its copy of a row another ID."),
                errhint("Make a new table with that default, and fill it with INSERT ... SELECT."));
}

} // namespace snowflake::citus
