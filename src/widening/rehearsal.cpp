// Parses the definition of a view, a rule or the like as if the keys had been widened already.
//
// That tells beforehand whether PostgreSQL will accept the definition afterwards, and needs no DDL
// and no strong lock. A parser hook gives each reference to a widened column its future type. The
// trees that result are wrong for today's tables, and so are never planned or run.

#include "server/row.h"

extern "C" {
#include "access/table.h"
#include "executor/functions.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/analyze.h"
#include "parser/parse_expr.h"
#include "parser/parse_relation.h"
#include "parser/parser.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/jsonb.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
}

namespace snowflake
{
namespace
{

// The argument `new_types`, which src/sql/widening/records.sql describes. Null changes nothing.
class NewTypes
{
public:
    explicit NewTypes(Jsonb *map) : map_(map) {}

    Oid of_column(Oid relid, AttrNumber number) const
    {
        return find(psprintf("%u.%d", relid, number));
    }

    bool replaces_domain(Oid type) const { return OidIsValid(find(psprintf("%u", type))); }

private:
    Oid find(const char *key) const
    {
        if (map_ == nullptr || !JB_ROOT_IS_OBJECT(map_))
            return InvalidOid;
        const JsonbValue *value =
            getKeyJsonValueFromContainer(&map_->root, key, static_cast<int>(strlen(key)), nullptr);
        if (value == nullptr || value->type != jbvString)
            return InvalidOid;
        return atooid(pnstrdup(value->val.string.val, value->val.string.len));
    }

    Jsonb *map_;
};

// The relation whose columns an entry of a FROM clause has, if there is one.
Oid relation_behind(const RangeTblEntry *entry)
{
    if (entry->rtekind == RTE_FUNCTION && list_length(entry->functions) == 1)
        return get_typ_typrelid(
            exprType(linitial_node(RangeTblFunction, entry->functions)->funcexpr));
    return entry->rtekind == RTE_RELATION ? entry->relid : InvalidOid;
}

// Reading a literal runs the checks of any domain within its type, which may be another role's
// code. A null of that type serves as well.
bool drop_literals(Node *node, void *context)
{
    if (node == nullptr)
        return false;
    if (IsA(node, ReturnStmt))
        return drop_literals(castNode(ReturnStmt, node)->returnval, context);
    if (IsA(node, TypeCast) && IsA(castNode(TypeCast, node)->arg, A_Const))
        make_null(castNode(A_Const, castNode(TypeCast, node)->arg));
    return raw_expression_tree_walker(node, tree_callback(drop_literals), context);
}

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

bool is_query(Node *node)
{
    return IsA(node, SelectStmt) || IsA(node, InsertStmt) || IsA(node, UpdateStmt) ||
           IsA(node, DeleteStmt) || IsA(node, ReturnStmt) || is_merge(node);
}

// One parse of a definition. Casts are known by their locations.
class Rehearsal
{
public:
    // `table` is the one that a rule, an index or the like is on. `function` has the parameters.
    Rehearsal(const char *definition, NewTypes new_types, Oid table, Oid function)
        : definition_(definition), new_types_(new_types), table_(table), function_(function)
    {
        analyze(raw_parser(definition, RAW_PARSE_DEFAULT));
    }

    List *result_types = NIL; // of each expression, or of the last query's columns
    Bitmapset *lossless_casts = nullptr;
    Bitmapset *narrowing_casts = nullptr;
    int overflows = 0; // the places where a bigint, or what is compared with one, is made narrow

private:
    void analyze(void *part);
    void analyze_query(Node *statement);
    void analyze_expression(Node *expression);
    ParseState *begin_parse();
    void add_table(ParseState *state, const char *alias) const;
    Oid new_type_of(ParseState *state, Node *column, int levels_up) const;
    bool is_wide(Node *value) const;
    void note_cast(const NarrowCast &cast);
    void note_comparison(const OpExpr *comparison);
    void follow_targets(const Query *query) const;

    template <typename Hook, typename... Arguments>
    static Node *find_parameter(Hook ParseState::*hook, ParseState *state, Arguments... arguments);
    static Node *retype_column(ParseState *state, ColumnRef *reference, Node *resolved);
    static bool find_casts(Node *node, void *rehearsal);

    const char *definition_;
    NewTypes new_types_;
    Oid table_;
    Oid function_;
    ParseState *function_hooks_ = nullptr; // as the parser of SQL functions sets them up
    bool has_old_and_new_ = false;
};

// Descends a raw parse tree to the queries and expressions in it.
void Rehearsal::analyze(void *part)
{
    if (part == nullptr)
        return;
    check_stack_depth();

    switch (nodeTag(part)) {
    case T_List:
        for (int index = 0; index < list_length(castNode(List, part)); ++index)
            analyze(list_nth(castNode(List, part), index));
        return;
    case T_RawStmt:
        return analyze(castNode(RawStmt, part)->stmt);
    case T_ViewStmt:
        return analyze(castNode(ViewStmt, part)->query);
    case T_CreateTableAsStmt:
        return analyze(castNode(CreateTableAsStmt, part)->query);
    case T_CreateFunctionStmt:
        return analyze(castNode(CreateFunctionStmt, part)->sql_body);
    case T_RuleStmt:
        has_old_and_new_ = true;
        analyze(castNode(RuleStmt, part)->whereClause);
        return analyze(castNode(RuleStmt, part)->actions);
    case T_CreateTrigStmt:
        has_old_and_new_ = true;
        return analyze(castNode(CreateTrigStmt, part)->whenClause);
    case T_CreatePolicyStmt:
        analyze(castNode(CreatePolicyStmt, part)->qual);
        return analyze(castNode(CreatePolicyStmt, part)->with_check);
    case T_IndexStmt:
        analyze(castNode(IndexStmt, part)->indexParams);
        return analyze(castNode(IndexStmt, part)->whereClause);
    case T_IndexElem:
        return analyze(castNode(IndexElem, part)->expr);
    case T_CreateStatsStmt:
        return analyze(castNode(CreateStatsStmt, part)->exprs);
    case T_StatsElem:
        return analyze(castNode(StatsElem, part)->expr);
    case T_AlterTableStmt:
        return analyze(castNode(AlterTableStmt, part)->cmds);
    case T_AlterTableCmd:
        return analyze(castNode(AlterTableCmd, part)->def);
    case T_ColumnDef:
        return analyze(castNode(ColumnDef, part)->constraints);
    case T_Constraint:
        analyze(castNode(Constraint, part)->exclusions);
        analyze(castNode(Constraint, part)->where_clause);
        return analyze(castNode(Constraint, part)->raw_expr);
    case T_NotifyStmt:
    case T_String: // the name of an exclusion's operator
        return;
    default:
        drop_literals(static_cast<Node *>(part), nullptr);
        if (is_query(static_cast<Node *>(part)))
            return analyze_query(static_cast<Node *>(part));
        return analyze_expression(static_cast<Node *>(part));
    }
}

void Rehearsal::analyze_query(Node *statement)
{
    ParseState *state = begin_parse();
    Query *query = transformStmt(state, statement);
    free_parsestate(state);

    find_casts(reinterpret_cast<Node *>(query), this);
    result_types = NIL;
    for (int index = 0; index < list_length(query->targetList); ++index) {
        if (const TargetEntry *column = list_nth_node(TargetEntry, query->targetList, index);
            !column->resjunk)
            result_types =
                lappend_oid(result_types, exprType(reinterpret_cast<Node *>(column->expr)));
    }
}

void Rehearsal::analyze_expression(Node *expression)
{
    ParseState *state = begin_parse();
    Node *analyzed = transformExpr(state, expression, EXPR_KIND_WHERE);
    free_parsestate(state);

    find_casts(analyzed, this);
    result_types = lappend_oid(result_types, exprType(analyzed));
}

ParseState *Rehearsal::begin_parse()
{
    ParseState *state = make_parsestate(nullptr);
    state->p_sourcetext = definition_;
    state->p_ref_hook_state = this;
    state->p_post_columnref_hook = retype_column;
    state->p_paramref_hook = [](ParseState *inner, ParamRef *reference) {
        return find_parameter(&ParseState::p_paramref_hook, inner, reference);
    };

    if (OidIsValid(function_)) {
        HeapTuple row = SearchSysCache1(PROCOID, ObjectIdGetDatum(function_));
        if (row == nullptr)
            ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
                    errmsg("function with OID %u does not exist", function_));
        function_hooks_ = make_parsestate(nullptr);
        sql_fn_parser_setup(function_hooks_, prepare_sql_fn_parse_info(row, nullptr, InvalidOid));
        ReleaseSysCache(row);
    } else if (has_old_and_new_) {
        add_table(state, "old");
        add_table(state, "new");
    } else if (OidIsValid(table_)) {
        add_table(state, nullptr);
    }
    return state;
}

void Rehearsal::add_table(ParseState *state, const char *alias) const
{
    Relation table = table_open(table_, AccessShareLock);
    ParseNamespaceItem *item = addRangeTableEntryForRelation(
        state, table, AccessShareLock, alias != nullptr ? makeAlias(alias, NIL) : nullptr, false,
        false);
    addNSItemToQuery(state, item, false, true, alias == nullptr);
    table_close(table, NoLock);
}

// Passes a reference on to a hook of the parser of SQL functions, which expects its own state.
template <typename Hook, typename... Arguments>
Node *Rehearsal::find_parameter(Hook ParseState::*hook, ParseState *state, Arguments... arguments)
{
    auto *self = static_cast<Rehearsal *>(state->p_ref_hook_state);
    if (self->function_hooks_ == nullptr)
        return nullptr;
    state->p_ref_hook_state = self->function_hooks_->p_ref_hook_state;
    Node *parameter = (self->function_hooks_->*hook)(state, arguments...);
    state->p_ref_hook_state = self;
    return parameter;
}

// A column that USING has merged is an expression over those of both sides.
Oid Rehearsal::new_type_of(ParseState *state, Node *column, int levels_up) const
{
    column = strip_implicit_coercions(column);
    if (column != nullptr && IsA(column, CoalesceExpr)) {
        const List *sides = castNode(CoalesceExpr, column)->args;
        const Oid left = new_type_of(state, static_cast<Node *>(linitial(sides)), levels_up);
        return OidIsValid(left) ? left
                                : new_type_of(state, static_cast<Node *>(llast(sides)), levels_up);
    }
    if (column == nullptr || !IsA(column, Var) || castNode(Var, column)->varattno <= 0)
        return InvalidOid;

    const Var *variable = castNode(Var, column);
    levels_up += static_cast<int>(variable->varlevelsup);
    const RangeTblEntry *entry =
        GetRTEByRangeTablePosn(state, static_cast<int>(variable->varno), levels_up);
    if (entry->rtekind != RTE_JOIN)
        return new_types_.of_column(relation_behind(entry), variable->varattno);
    return new_type_of(state,
                       static_cast<Node *>(list_nth(entry->joinaliasvars, variable->varattno - 1)),
                       levels_up);
}

// The hook may not return another node for a column that the parser has found, so it changes that.
Node *Rehearsal::retype_column(ParseState *state, ColumnRef *reference, Node *resolved)
{
    if (resolved != nullptr && IsA(resolved, Var)) {
        const auto *self = static_cast<const Rehearsal *>(state->p_ref_hook_state);
        if (const Oid type = self->new_type_of(state, resolved, 0); OidIsValid(type))
            castNode(Var, resolved)->vartype = type;
    }
    return find_parameter(&ParseState::p_post_columnref_hook, state, reference, resolved);
}

bool Rehearsal::find_casts(Node *node, void *rehearsal)
{
    if (node == nullptr)
        return false;

    auto *self = static_cast<Rehearsal *>(rehearsal);
    if (IsA(node, Query)) {
        self->follow_targets(castNode(Query, node));
        return query_tree_walker(castNode(Query, node), tree_callback(find_casts), rehearsal, 0);
    }
    if (const auto cast = NarrowCast::of(node))
        self->note_cast(*cast);
    else if (IsA(node, OpExpr) || IsA(node, DistinctExpr))
        self->note_comparison(reinterpret_cast<OpExpr *>(node));
    return expression_tree_walker(node, tree_callback(find_casts), rehearsal);
}

// The parser has converted what an INSERT or an UPDATE stores to the columns' types of today.
void Rehearsal::follow_targets(const Query *query) const
{
    if (query->resultRelation == 0)
        return;
    const Oid table = list_nth_node(RangeTblEntry, query->rtable, query->resultRelation - 1)->relid;
    for (int index = 0; index < list_length(query->targetList); ++index) {
        if (TargetEntry *target = list_nth_node(TargetEntry, query->targetList, index);
            OidIsValid(new_types_.of_column(table, target->resno)))
            target->expr = reinterpret_cast<Expr *>(
                strip_implicit_coercions(reinterpret_cast<Node *>(target->expr)));
    }
}

bool Rehearsal::is_wide(Node *value) const
{
    const Oid type = exprType(value);
    return new_types_.replaces_domain(type) || getBaseType(type) == INT8OID;
}

void Rehearsal::note_cast(const NarrowCast &cast)
{
    const bool narrows = is_wide(cast.argument);
    overflows += narrows ? 1 : 0;
    if (cast.location < 0)
        return;
    if (narrows)
        narrowing_casts = bms_add_member(narrowing_casts, cast.location);
    else if (const Oid base = getBaseType(exprType(cast.argument));
             base == INT2OID || base == cast.result)
        lossless_casts = bms_add_member(lossless_casts, cast.location);
}

// As in tenant_id = current_setting('app.tenant')::integer.
void Rehearsal::note_comparison(const OpExpr *comparison)
{
    if (comparison->opresulttype != BOOLOID || list_length(comparison->args) != 2)
        return;
    auto *left = static_cast<Node *>(linitial(comparison->args));
    auto *right = static_cast<Node *>(lsecond(comparison->args));
    if ((is_wide(left) && NarrowCast::of(right)) || (is_wide(right) && NarrowCast::of(left)))
        ++overflows;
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

Datum oid_array(const List *oids)
{
    ArrayBuildState *array = initArrayResult(OIDOID, CurrentMemoryContext, false);
    for (int index = 0; index < list_length(oids); ++index)
        accumArrayResult(array, ObjectIdGetDatum(list_nth_oid(oids, index)), false, OIDOID,
                         CurrentMemoryContext);
    return makeArrayResult(array, CurrentMemoryContext);
}

} // namespace
} // namespace snowflake

// PostgreSQL prints the conversions that it has added itself, from a domain to integer or from
// smallint. Left as they are, they would overflow on a large key. So a cast that loses nothing
// today and would after the widening becomes one to bigint.
SQL_FUNCTION(rehearse)
{
    using namespace snowflake;

    const char *definition = text_to_cstring(PG_GETARG_TEXT_PP(0));
    const NewTypes new_types{PG_GETARG_JSONB_P(1)};
    const Oid table = PG_GETARG_OID(2);
    const Oid function = PG_GETARG_OID(3);

    const Rehearsal widened{definition, new_types, table, function};
    Row result;
    if (widened.overflows == 0) {
        result.add_text(definition).add(oid_array(widened.result_types)).add(BoolGetDatum(false));
    } else {
        const Rehearsal today{definition, NewTypes{nullptr}, table, function};
        const char *adapted = cast_to_bigint(
            definition, bms_intersect(widened.narrowing_casts, today.lossless_casts));
        const Rehearsal final{adapted, new_types, table, function};
        result.add_text(adapted)
            .add(oid_array(final.result_types))
            .add(BoolGetDatum(final.overflows > today.overflows));
    }
    return result.to_datum(fcinfo);
}
