// Parses the definition of a view, a rule or the like as if the keys had been widened already.
//
// That tells beforehand whether PostgreSQL will accept the definition afterwards, and needs no DDL
// and no strong lock. A parser hook gives each reference to a widened column its future type. The
// trees that result are wrong for today's tables, and so are never planned or run.

#include "tools/widening/reparse.h"

#include "pg/function.h"

namespace snowflake
{

Oid NewTypes::of_column(Oid relid, AttrNumber number) const
{
    const Oid type = find(psprintf("%u.%d", relid, number));
    if (!OidIsValid(type))
        return InvalidOid;

    // Any role can pass a map, and the parser trusts the type of a column.
    if (const char kind = get_typtype(type); kind == '\0' || kind == TYPTYPE_PSEUDO)
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
                errmsg("OID %u is not that of a type which a column can have", type));
    return type;
}

// The relation whose columns an entry of a FROM clause has, if there is one.
static Oid relation_behind(const RangeTblEntry *entry)
{
    if (entry->rtekind == RTE_FUNCTION && list_length(entry->functions) == 1)
        return get_typ_typrelid(
            exprType(linitial_node(RangeTblFunction, entry->functions)->funcexpr));
    return entry->rtekind == RTE_RELATION || entry->rtekind == RTE_NAMEDTUPLESTORE ? entry->relid
                                                                                   : InvalidOid;
}

// A column of a join is followed to its table. One that USING has merged may lead to both tables.
Oid NewTypes::of_resolved(ParseState *state, Node *column, int levels_up) const
{
    column = strip_implicit_coercions(column);
    if (column != nullptr && IsA(column, CoalesceExpr)) {
        const List *sides = castNode(CoalesceExpr, column)->args;
        const Oid left = of_resolved(state, static_cast<Node *>(linitial(sides)), levels_up);
        return OidIsValid(left) ? left
                                : of_resolved(state, static_cast<Node *>(llast(sides)), levels_up);
    }
    if (column == nullptr || !IsA(column, Var) || castNode(Var, column)->varattno <= 0)
        return InvalidOid;

    const Var *variable = castNode(Var, column);
    levels_up += static_cast<int>(variable->varlevelsup);
    const RangeTblEntry *entry =
        GetRTEByRangeTablePosn(state, static_cast<int>(variable->varno), levels_up);
    if (entry->rtekind != RTE_JOIN)
        return of_column(relation_behind(entry), variable->varattno);
    return of_resolved(state,
                       static_cast<Node *>(list_nth(entry->joinaliasvars, variable->varattno - 1)),
                       levels_up);
}

bool NewTypes::replaces_domain(Oid type) const
{
    return OidIsValid(find(psprintf("%u", type)));
}

Oid NewTypes::find(const char *key) const
{
    if (map == nullptr || !JB_ROOT_IS_OBJECT(map))
        return InvalidOid;
    const JsonbValue *value =
        getKeyJsonValueFromContainer(&map->root, key, static_cast<int>(strlen(key)), nullptr);
    if (value == nullptr || value->type != jbvString)
        return InvalidOid;
    return atooid(pnstrdup(value->val.string.val, value->val.string.len));
}

bool drop_literals(Node *node, void *context)
{
    if (node == nullptr)
        return false;
    if (IsA(node, ReturnStmt))
        return drop_literals(castNode(ReturnStmt, node)->returnval, context);
    if (IsA(node, CallStmt))
        return drop_literals(reinterpret_cast<Node *>(castNode(CallStmt, node)->funccall), context);

    if (IsA(node, A_Const) && IsA(&castNode(A_Const, node)->val, String)) {
        if (auto *dropped = static_cast<List **>(context))
            *dropped = lappend(*dropped, copyObjectImpl(node));
        make_null(castNode(A_Const, node));
    }
    // PostgreSQL's walker leaves this clause out.
    if (IsA(node, CommonTableExpr)) {
        if (const CTECycleClause *cycle = castNode(CommonTableExpr, node)->cycle_clause) {
            drop_literals(cycle->cycle_mark_value, context);
            drop_literals(cycle->cycle_mark_default, context);
        }
    }
    return raw_expression_tree_walker(node, tree_callback(drop_literals), context);
}

bool is_query(Node *node)
{
    return IsA(node, SelectStmt) || IsA(node, InsertStmt) || IsA(node, UpdateStmt) ||
           IsA(node, DeleteStmt) || IsA(node, ReturnStmt) || is_merge(node);
}

Datum oid_array(const List *oids)
{
    ArrayBuildState *array = initArrayResult(OIDOID, CurrentMemoryContext, false);
    foreach_oid(oid, oids)
        accumArrayResult(array, ObjectIdGetDatum(oid), false, OIDOID, CurrentMemoryContext);
    return makeArrayResult(array, CurrentMemoryContext);
}

namespace
{

// The casts to smallint or integer in a definition, on which a widened key could overflow.
//
// The sets hold the location of each cast's "::" in the definition. So a cast that the parser has
// added is in neither set, and counts only in `overflows`.
struct NarrowCasts {
    Bitmapset *lossless = nullptr;  // their result holds every value of their argument
    Bitmapset *narrowing = nullptr; // their argument is a bigint
    int overflows = 0; // the places where a bigint, or what is compared with one, is made narrow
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
    foreach_ptr(TargetEntry, target, query->targetList) {
        if (OidIsValid(new_types.of_column(table, target->resno)))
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

// Adds the casts of an analyzed query or expression to `found`. It may change the tree.
void find_narrow_casts(Node *tree, const NewTypes &new_types, NarrowCasts &found)
{
    CastSearch search{new_types, found};
    CastSearch::visit(tree, &search);
}

// The definition, with "::bigint" in place of the cast at each of these locations.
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

[[noreturn]] void refuse_statement()
{
    ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("statement is not a definition that a widening can check"));
}

// One parse of a definition.
class Parse
{
public:
    // `table` is the table that a rule, an index or the like is on. `function` is the function that
    // is being defined, whose parameters the body may name. Either may be InvalidOid.
    Parse(const char *definition, NewTypes new_types, Oid table, Oid function)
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
void Parse::analyze(void *part)
{
    if (part == nullptr)
        return;
    check_stack_depth();

    switch (nodeTag(part)) {
    case T_List:
        foreach_ptr(Node, item, castNode(List, part))
            analyze(item);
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

void Parse::analyze_alteration(const AlterTableCmd *command)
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

void Parse::analyze_query(Node *statement)
{
    drop_literals(statement, nullptr);
    ParseState *state = begin_parse();
    Query *query = transformStmt(state, statement);
    free_parsestate(state);

    find_narrow_casts(reinterpret_cast<Node *>(query), new_types_, casts);
    result_types = NIL;
    foreach_ptr(const TargetEntry, column, query->targetList) {
        if (!column->resjunk)
            result_types =
                lappend_oid(result_types, exprType(reinterpret_cast<Node *>(column->expr)));
    }
}

void Parse::analyze_expression(Node *expression)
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

ParseState *Parse::begin_parse()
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

void Parse::add_table(ParseState *state, const char *alias) const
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
Node *Parse::find_parameter(Hook ParseState::*hook, ParseState *state, Arguments... arguments)
{
    auto *self = static_cast<Parse *>(state->p_ref_hook_state);
    if (self->function_hooks_ == nullptr)
        return nullptr;
    state->p_ref_hook_state = self->function_hooks_->p_ref_hook_state;
    Node *parameter = (self->function_hooks_->*hook)(state, arguments...);
    state->p_ref_hook_state = self;
    return parameter;
}

// The parser forbids this hook to return a new node for a column that is resolved already. So the
// hook changes the type in the parser's own node.
Node *Parse::retype_column(ParseState *state, ColumnRef *reference, Node *resolved)
{
    if (resolved != nullptr && IsA(resolved, Var)) {
        const auto *self = static_cast<const Parse *>(state->p_ref_hook_state);
        if (const Oid type = self->new_types_.of_resolved(state, resolved); OidIsValid(type))
            castNode(Var, resolved)->vartype = type;
    }
    return find_parameter(&ParseState::p_post_columnref_hook, state, reference, resolved);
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
    const Parse widened{definition, new_types, table, function};
    if (widened.casts.overflows == 0)
        return {definition, widened.result_types, false};

    const Parse today{definition, NewTypes{nullptr}, table, function};
    const char *text =
        cast_to_bigint(definition, bms_intersect(widened.casts.narrowing, today.casts.lossless));
    const Parse adapted{text, new_types, table, function};
    return {text, adapted.result_types, adapted.casts.overflows > today.casts.overflows};
}

} // namespace
} // namespace snowflake

// This is reparse(). The symbol keeps the name that release 1.1's catalogs have for it.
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
