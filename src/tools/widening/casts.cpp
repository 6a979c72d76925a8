// Finding where a stored view, rule, policy or trigger makes a bigint key narrow. For a key that is
// still an integer, reparse.cpp tells that of the definition that it will have.

#include "pg/function.h"
#include "tools/widening/reparse.h"

namespace snowflake
{
namespace
{

struct KeySearch {
    Oid own_table; // of the columns that are in no query
    Oid table;
    AttrNumber number;
    List *queries = NIL; // around the present node, from the innermost
    bool is_narrowed = false;

    bool comes_from_key(const TargetEntry *target) const
    {
        return target != nullptr && target->resorigtbl == table && target->resorigcol == number;
    }

    bool is_key(Node *node) const
    {
        while (IsA(node, RelabelType))
            node = reinterpret_cast<Node *>(castNode(RelabelType, node)->arg);
        if (IsA(node, Aggref)) {
            const Aggref *call = castNode(Aggref, node);
            return (call->aggfnoid == F_MAX_INT8 || call->aggfnoid == F_MIN_INT8) &&
                   is_key(reinterpret_cast<Node *>(linitial_node(TargetEntry, call->args)->expr));
        }
        if (!IsA(node, Var))
            return false;

        const Var *column = castNode(Var, node);
        const auto level = static_cast<int>(column->varlevelsup);
        if (queries == NIL || level >= list_length(queries))
            return own_table == table && column->varattno == number;
        const RangeTblEntry *source =
            rt_fetch(column->varno, list_nth_node(Query, queries, level)->rtable);
        if (source->rtekind == RTE_SUBQUERY)
            return comes_from_key(get_tle_by_resno(source->subquery->targetList, column->varattno));
        return source->rtekind == RTE_RELATION && source->relid == table &&
               column->varattno == number;
    }

    // What is compared with a key will be as large as the key.
    bool is_compared_with_cast(const OpExpr &comparison) const
    {
        if (comparison.opresulttype != BOOLOID || list_length(comparison.args) != 2)
            return false;
        auto *left = static_cast<Node *>(linitial(comparison.args));
        auto *right = static_cast<Node *>(lsecond(comparison.args));
        return (is_key(left) && NarrowCast::of(right)) || (is_key(right) && NarrowCast::of(left));
    }

    static bool visit(Node *node, void *search)
    {
        if (node == nullptr)
            return false;
        auto *self = static_cast<KeySearch *>(search);
        if (IsA(node, Query)) {
            self->queries = lcons(node, self->queries);
            query_tree_walker(castNode(Query, node), tree_callback(visit), search, 0);
            self->queries = list_delete_first(self->queries);
            return false;
        }
        if (const auto cast = NarrowCast::of(node))
            self->is_narrowed |= self->is_key(cast->argument);
        else if (IsA(node, OpExpr) || IsA(node, DistinctExpr))
            self->is_narrowed |= self->is_compared_with_cast(*reinterpret_cast<OpExpr *>(node));
        return expression_tree_walker(node, tree_callback(visit), search);
    }
};

// The numbers of the result columns that show the key, if the tree is a list of queries.
List *columns_showing_key(Node *tree, const KeySearch &search)
{
    List *passed_on = NIL;
    foreach_ptr(Node, action, tree != nullptr && IsA(tree, List) ? castNode(List, tree) : NIL) {
        foreach_ptr(const TargetEntry, target,
                    action != nullptr && IsA(action, Query) ? castNode(Query, action)->targetList
                                                            : NIL) {
            if (search.comes_from_key(target) && !target->resjunk)
                passed_on = lappend_oid(passed_on, target->resno);
        }
    }
    return passed_on;
}

} // namespace

// Only a catalog can give a value of type pg_node_tree, but it may be any catalog's.
SQL_FUNCTION(uses_of_key)
{
    auto *tree = static_cast<Node *>(stringToNode(TextDatumGetCString(PG_GETARG_DATUM(0))));
    KeySearch search{PG_GETARG_OID(1), PG_GETARG_OID(2), PG_GETARG_INT16(3)};
    KeySearch::visit(tree, &search);
    return Row{}
        .add(BoolGetDatum(search.is_narrowed))
        .add(oid_array(columns_showing_key(tree, search)))
        .to_datum(fcinfo);
}

} // namespace snowflake
