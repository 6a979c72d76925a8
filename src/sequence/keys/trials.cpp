#include "sequence/keys/trials.h"

#include "pg/transaction.h"

namespace snowflake
{
namespace
{

struct Key {
    AttrNumber column;
    int64 value;
    bool is_read;
};

// satisfies_hash_partition() locks a table, and calls the functions of its operator classes.
bool is_unsafe_function(Oid function, void * /*context*/)
{
    return function >= FirstNormalObjectId || function == F_SATISFIES_HASH_PARTITION ||
           func_volatile(function) != PROVOLATILE_IMMUTABLE;
}

bool is_unsafe(Node *node, void *context)
{
    auto *key = static_cast<Key *>(context);
    if (node == nullptr)
        return false;
    if (is_wide_key(node, key->column)) {
        key->is_read = true;
        return false;
    }
    constexpr std::array known{
        T_ArrayCoerceExpr, T_ArrayExpr,    T_BoolExpr,       T_BooleanTest,      T_CaseExpr,
        T_CaseTestExpr,    T_CoalesceExpr, T_CoerceViaIO,    T_CollateExpr,      T_Const,
        T_DistinctExpr,    T_FuncExpr,     T_MinMaxExpr,     T_NullIfExpr,       T_NullTest,
        T_OpExpr,          T_RelabelType,  T_RowCompareExpr, T_ScalarArrayOpExpr};
    if (!IsA(node, List) && (std::find(known.begin(), known.end(), nodeTag(node)) == known.end() ||
                             exprType(node) >= FirstNormalObjectId ||
                             check_functions_in_node(node, is_unsafe_function, nullptr)))
        return true;
    return expression_tree_walker(node, tree_callback(is_unsafe), context);
}

Node *with_key(Node *node, void *context)
{
    const auto *key = static_cast<Key *>(context);
    if (node == nullptr || !is_wide_key(node, key->column))
        return expression_tree_mutator(node, tree_callback(with_key), context);
    const Oid type = getBaseType(exprType(node));
    return reinterpret_cast<Node *>(
        type == INT8OID ? makeConst(type, -1, InvalidOid, sizeof(int64), Int64GetDatum(key->value),
                                    false, FLOAT8PASSBYVAL)
                        : makeConst(type, -1, InvalidOid, -1,
                                    NumericGetDatum(int64_to_numeric(key->value)), false, false));
}

} // namespace

bool is_wide_key(const Node *node, AttrNumber column)
{
    if (!IsA(node, CoerceToDomainValue) &&
        !(IsA(node, Var) && reinterpret_cast<const Var *>(node)->varattno == column))
        return false;
    const Oid type = getBaseType(exprType(node));
    return type == INT8OID || type == NUMERICOID;
}

Trial Trial::of(Node *expression, AttrNumber column, int64 first)
{
    Key key{column, 0, false};
    if (is_unsafe(expression, &key) || !key.is_read)
        return {};

    Trial trial{true};
    const ErrorData *error = error_of([&] {
        for (int index = 0; index < keys; ++index) {
            key.value = std::min(first, PG_INT64_MAX - keys) + index;
            Expr *folded = expression_planner(reinterpret_cast<Expr *>(with_key(expression, &key)));
            const auto *result =
                castNode(Const, evaluate_expr(folded, exprType(expression), -1, InvalidOid));
            if (!result->constisnull && result->consttype == BOOLOID)
                ++(DatumGetBool(result->constvalue) ? trial.trues : trial.falses);
            if (!result->constisnull && result->consttype == TEXTOID)
                trial.longest_text = std::max(trial.longest_text,
                                              pg_mbstrlen(TextDatumGetCString(result->constvalue)));
        }
    });
    if (error == nullptr)
        return trial;
    const bool is_about_key = ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_DATA_EXCEPTION;
    return {is_about_key, is_about_key};
}

} // namespace snowflake
