#include "tools/widening/narrow_casts.h"

extern "C" {
#include "nodes/nodeFuncs.h"
}

namespace snowflake
{
namespace
{

// A conversion to smallint or integer.
struct NarrowCast {
    Node *argument;
    Oid result;
    int location; // of its "::" in the definition, or -1 if the parser has added it

    static std::optional<NarrowCast> of(Node *node)
    {
        NarrowCast cast{};
        if (IsA(node, RelabelType)) {
            const RelabelType *relabel = castNode(RelabelType, node);
            cast = {reinterpret_cast<Node *>(relabel->arg), relabel->resulttype, relabel->location};
        } else if (IsA(node, CoerceViaIO)) {
            const CoerceViaIO *input = castNode(CoerceViaIO, node);
            cast = {reinterpret_cast<Node *>(input->arg), input->resulttype, input->location};
        } else if (IsA(node, FuncExpr)) {
            if (const FuncExpr *call = castNode(FuncExpr, node);
                call->funcformat == COERCE_EXPLICIT_CAST ||
                call->funcformat == COERCE_IMPLICIT_CAST)
                cast = {static_cast<Node *>(linitial(call->args)), call->funcresulttype,
                        call->location};
        }
        if (cast.result != INT2OID && cast.result != INT4OID)
            return std::nullopt;
        return cast;
    }
};

struct CastSearch {
    const NewTypes &new_types;
    NarrowCasts &found;

    static bool visit(Node *node, void *search);
    void drop_casts_to_old_types(const Query *query) const;
    bool is_wide(Node *value) const;
    void note_cast(const NarrowCast &cast);
    void note_comparison(const OpExpr *comparison);
};

bool CastSearch::visit(Node *node, void *search)
{
    if (node == nullptr)
        return false;

    auto *self = static_cast<CastSearch *>(search);
    if (IsA(node, Query)) {
        self->drop_casts_to_old_types(castNode(Query, node));
        return query_tree_walker(castNode(Query, node), tree_callback(visit), search, 0);
    }
    if (const auto cast = NarrowCast::of(node))
        self->note_cast(*cast);
    else if (IsA(node, OpExpr) || IsA(node, DistinctExpr))
        self->note_comparison(reinterpret_cast<OpExpr *>(node));
    return expression_tree_walker(node, tree_callback(visit), search);
}

// The parser has cast what an INSERT or an UPDATE stores to the columns' types of today. Where the
// column is being widened, that cast will be gone, and must not count as an overflow.
void CastSearch::drop_casts_to_old_types(const Query *query) const
{
    if (query->resultRelation == 0)
        return;
    const Oid table = list_nth_node(RangeTblEntry, query->rtable, query->resultRelation - 1)->relid;
    for (int index = 0; index < list_length(query->targetList); ++index) {
        if (TargetEntry *target = list_nth_node(TargetEntry, query->targetList, index);
            OidIsValid(new_types.of_column(table, target->resno)))
            target->expr = reinterpret_cast<Expr *>(
                strip_implicit_coercions(reinterpret_cast<Node *>(target->expr)));
    }
}

bool CastSearch::is_wide(Node *value) const
{
    const Oid type = exprType(value);
    return new_types.replaces_domain(type) || getBaseType(type) == INT8OID;
}

void CastSearch::note_cast(const NarrowCast &cast)
{
    const bool narrows = is_wide(cast.argument);
    found.overflows += narrows ? 1 : 0;
    if (cast.location < 0)
        return;
    if (narrows)
        found.narrowing = bms_add_member(found.narrowing, cast.location);
    else if (const Oid base = getBaseType(exprType(cast.argument));
             base == INT2OID || base == cast.result)
        found.lossless = bms_add_member(found.lossless, cast.location);
}

// What is compared with a key will be as large as the key, so a narrow cast overflows there too:
// tenant_id = current_setting('app.tenant')::integer.
void CastSearch::note_comparison(const OpExpr *comparison)
{
    if (comparison->opresulttype != BOOLOID || list_length(comparison->args) != 2)
        return;
    auto *left = static_cast<Node *>(linitial(comparison->args));
    auto *right = static_cast<Node *>(lsecond(comparison->args));
    if ((is_wide(left) && NarrowCast::of(right)) || (is_wide(right) && NarrowCast::of(left)))
        ++found.overflows;
}

} // namespace

void find_narrow_casts(Node *tree, const NewTypes &new_types, NarrowCasts &found)
{
    CastSearch search{new_types, found};
    CastSearch::visit(tree, &search);
}

const char *cast_to_bigint(std::string_view definition, const Bitmapset *casts)
{
    StringInfoData changed;
    initStringInfo(&changed);
    int copied = 0;
    for (int cast = bms_next_member(casts, -1); cast >= 0; cast = bms_next_member(casts, cast)) {
        for (const std::string_view narrow : {"::integer", "::smallint"}) {
            if (definition.compare(cast, narrow.size(), narrow) == 0) {
                appendStringInfo(&changed, "%.*s::bigint", cast - copied, &definition[copied]);
                copied = cast + static_cast<int>(narrow.size());
            }
        }
    }
    appendStringInfoString(&changed, definition.data() + copied);
    return changed.data;
}

} // namespace snowflake
