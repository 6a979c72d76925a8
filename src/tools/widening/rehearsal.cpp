// Parses the definition of a view, a rule or the like as if the keys had been widened already.
//
// That tells beforehand whether PostgreSQL will accept the definition afterwards, and needs no DDL
// and no strong lock. A parser hook gives each reference to a widened column its future type. The
// trees that result are wrong for today's tables, and so are never planned or run.

#include "pg/function.h"
#include "tools/widening/narrow_casts.h"
#include "tools/widening/new_types.h"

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
}

namespace snowflake
{
namespace
{

// The relation whose columns an entry of a FROM clause has, if there is one.
Oid relation_behind(const RangeTblEntry *entry)
{
    if (entry->rtekind == RTE_FUNCTION && list_length(entry->functions) == 1)
        return get_typ_typrelid(
            exprType(linitial_node(RangeTblFunction, entry->functions)->funcexpr));
    return entry->rtekind == RTE_RELATION ? entry->relid : InvalidOid;
}

// Replaces each typed literal by a null of its type, which parses alike. Reading the literal would
// run the checks of any domain within the type, and those may be another role's code.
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

bool is_query(Node *node)
{
    return IsA(node, SelectStmt) || IsA(node, InsertStmt) || IsA(node, UpdateStmt) ||
           IsA(node, DeleteStmt) || IsA(node, ReturnStmt) || is_merge(node);
}

[[noreturn]] void refuse_statement()
{
    ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("statement is not a definition that a widening can check"));
}

// One parse of a definition.
class Rehearsal
{
public:
    // `table` is the table that a rule, an index or the like is on. `function` is the function that
    // is being defined, whose parameters the body may name. Either may be InvalidOid.
    Rehearsal(const char *definition, NewTypes new_types, Oid table, Oid function)
        : definition_(definition), new_types_(new_types), table_(table), function_(function)
    {
        analyze(raw_parser(definition, RAW_PARSE_DEFAULT));
    }

    List *result_types = NIL; // of each expression, or of the last query's columns
    NarrowCasts casts;

private:
    void analyze(void *part);
    void analyze_alteration(const AlterTableCmd *command);
    void analyze_query(Node *statement);
    void analyze_expression(Node *expression);
    ParseState *begin_parse();
    void add_table(ParseState *state, const char *alias) const;
    Oid new_type_of(ParseState *state, Node *column, int levels_up) const;

    template <typename Hook, typename... Arguments>
    static Node *find_parameter(Hook ParseState::*hook, ParseState *state, Arguments... arguments);
    static Node *retype_column(ParseState *state, ColumnRef *reference, Node *resolved);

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
        analyze_expression(castNode(RuleStmt, part)->whereClause);
        return analyze(castNode(RuleStmt, part)->actions);
    case T_CreateTrigStmt:
        has_old_and_new_ = true;
        return analyze_expression(castNode(CreateTrigStmt, part)->whenClause);
    case T_CreatePolicyStmt:
        analyze_expression(castNode(CreatePolicyStmt, part)->qual);
        return analyze_expression(castNode(CreatePolicyStmt, part)->with_check);
    case T_IndexStmt:
        analyze(castNode(IndexStmt, part)->indexParams);
        return analyze_expression(castNode(IndexStmt, part)->whereClause);
    case T_IndexElem:
        return analyze_expression(castNode(IndexElem, part)->expr);
    case T_CreateStatsStmt:
        return analyze(castNode(CreateStatsStmt, part)->exprs);
    case T_StatsElem:
        return analyze_expression(castNode(StatsElem, part)->expr);
    case T_AlterTableStmt:
        return analyze(castNode(AlterTableStmt, part)->cmds);
    case T_AlterTableCmd:
        return analyze_alteration(castNode(AlterTableCmd, part));
    case T_ColumnDef:
        return analyze(castNode(ColumnDef, part)->constraints);
    case T_Constraint:
        analyze(castNode(Constraint, part)->exclusions);
        analyze_expression(castNode(Constraint, part)->where_clause);
        return analyze_expression(castNode(Constraint, part)->raw_expr);
    case T_NotifyStmt:
    case T_String: // the name of an exclusion's operator
        return;
    default:
        if (!is_query(static_cast<Node *>(part)))
            refuse_statement();
        return analyze_query(static_cast<Node *>(part));
    }
}

void Rehearsal::analyze_alteration(const AlterTableCmd *command)
{
    switch (command->subtype) {
    case AT_AddColumn:
    case AT_AddConstraint:
        return analyze(command->def);
    case AT_ColumnDefault:
        return analyze_expression(command->def);
    default:
        refuse_statement();
    }
}

void Rehearsal::analyze_query(Node *statement)
{
    drop_literals(statement, nullptr);
    ParseState *state = begin_parse();
    Query *query = transformStmt(state, statement);
    free_parsestate(state);

    find_narrow_casts(reinterpret_cast<Node *>(query), new_types_, casts);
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
    if (expression == nullptr)
        return;
    drop_literals(expression, nullptr);
    ParseState *state = begin_parse();
    Node *analyzed = transformExpr(state, expression, EXPR_KIND_WHERE);
    free_parsestate(state);

    find_narrow_casts(analyzed, new_types_, casts);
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
    Relation table = try_table_open(table_, AccessShareLock);
    if (table == nullptr)
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
                errmsg("relation with OID %u does not exist", table_));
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

// The future type of a column that the parser has resolved, or InvalidOid if it keeps its type. A
// column of a join is followed to its table. One that USING has merged may lead to both tables.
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

// The parser forbids this hook to return a new node for a column that is resolved already. So the
// hook changes the type in the parser's own node.
Node *Rehearsal::retype_column(ParseState *state, ColumnRef *reference, Node *resolved)
{
    if (resolved != nullptr && IsA(resolved, Var)) {
        const auto *self = static_cast<const Rehearsal *>(state->p_ref_hook_state);
        if (const Oid type = self->new_type_of(state, resolved, 0); OidIsValid(type))
            castNode(Var, resolved)->vartype = type;
    }
    return find_parameter(&ParseState::p_post_columnref_hook, state, reference, resolved);
}

Datum oid_array(const List *oids)
{
    ArrayBuildState *array = initArrayResult(OIDOID, CurrentMemoryContext, false);
    for (int index = 0; index < list_length(oids); ++index)
        accumArrayResult(array, ObjectIdGetDatum(list_nth_oid(oids, index)), false, OIDOID,
                         CurrentMemoryContext);
    return makeArrayResult(array, CurrentMemoryContext);
}

struct AdaptedDefinition {
    const char *text;
    const List *result_types;
    bool overflows; // in more places than it does today
};

// A printed definition spells out the casts that PostgreSQL had added itself, such as from a domain
// or from smallint to integer. Left as they are, they would overflow on a large key. So a cast that
// loses nothing today, and would after the widening, becomes a cast to bigint.
AdaptedDefinition adapt(const char *definition, NewTypes new_types, Oid table, Oid function)
{
    const Rehearsal widened{definition, new_types, table, function};
    if (widened.casts.overflows == 0)
        return {definition, widened.result_types, false};

    const Rehearsal today{definition, NewTypes{nullptr}, table, function};
    const char *text =
        cast_to_bigint(definition, bms_intersect(widened.casts.narrowing, today.casts.lossless));
    const Rehearsal adapted{text, new_types, table, function};
    return {text, adapted.result_types, adapted.casts.overflows > today.casts.overflows};
}

} // namespace
} // namespace snowflake

SQL_FUNCTION(rehearse)
{
    using namespace snowflake;

    const AdaptedDefinition adapted =
        adapt(text_to_cstring(PG_GETARG_TEXT_PP(0)), NewTypes{PG_GETARG_JSONB_P(1)},
              PG_GETARG_OID(2), PG_GETARG_OID(3));
    Row result;
    result.add_text(adapted.text)
        .add(oid_array(adapted.result_types))
        .add(BoolGetDatum(adapted.overflows));
    return result.to_datum(fcinfo);
}
