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

bool is_query(Node *node)
{
    return IsA(node, SelectStmt) || IsA(node, InsertStmt) || IsA(node, UpdateStmt) ||
           IsA(node, DeleteStmt) || IsA(node, ReturnStmt) || is_merge(node);
}

// One parse of a definition. Casts are known by where their "::" stands in its text.
class Rehearsal
{
public:
    // `table` is the one that a rule, an index or the like is on. `function` has the parameters.
    Rehearsal(const char *definition, NewTypes new_types, Oid table, Oid function)
        : definition_(definition), new_types_(new_types), table_(table), function_(function)
    {
        analyze(raw_parser(definition, RAW_PARSE_DEFAULT));
    }

    List *result_types = NIL; // of the last query or expression
    Bitmapset *lossless_casts = nullptr;
    Bitmapset *narrowing_casts = nullptr;

private:
    void analyze(void *part);
    void analyze_query(Node *statement);
    void analyze_expression(Node *expression);
    ParseState *begin_parse();
    void add_table(ParseState *state, const char *alias) const;
    void note_cast(Node *argument, Oid result, int location);

    static Node *retype_column(ParseState *state, ColumnRef *reference, Node *resolved);
    static bool find_casts(Node *node, void *rehearsal);

    // The hook's own state is taken by the parser of SQL functions, to which it passes on.
    static inline Rehearsal *parsing_;
    PostParseColumnRefHook find_parameter_ = nullptr;

    const char *definition_;
    NewTypes new_types_;
    Oid table_;
    Oid function_;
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
    result_types = lappend_oid(NIL, exprType(analyzed));
}

ParseState *Rehearsal::begin_parse()
{
    ParseState *state = make_parsestate(nullptr);
    state->p_sourcetext = definition_;

    if (OidIsValid(function_)) {
        HeapTuple row = SearchSysCache1(PROCOID, ObjectIdGetDatum(function_));
        if (row == nullptr)
            ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
                    errmsg("function with OID %u does not exist", function_));
        sql_fn_parser_setup(state, prepare_sql_fn_parse_info(row, nullptr, InvalidOid));
        ReleaseSysCache(row);
    } else if (has_old_and_new_) {
        add_table(state, "old");
        add_table(state, "new");
    } else if (OidIsValid(table_)) {
        add_table(state, nullptr);
    }

    find_parameter_ = std::exchange(state->p_post_columnref_hook, retype_column);
    parsing_ = this;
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

// The hook may not return another node for a column that the parser has found, so it changes that.
Node *Rehearsal::retype_column(ParseState *state, ColumnRef *reference, Node *resolved)
{
    if (resolved != nullptr && IsA(resolved, Var)) {
        Var *column = castNode(Var, resolved);
        const Oid relid = relation_behind(GetRTEByRangeTablePosn(
            state, static_cast<int>(column->varno), static_cast<int>(column->varlevelsup)));
        if (const Oid type = parsing_->new_types_.of_column(relid, column->varattno);
            OidIsValid(type))
            column->vartype = type;
    }
    const PostParseColumnRefHook next = parsing_->find_parameter_;
    return next != nullptr ? next(state, reference, resolved) : nullptr;
}

bool Rehearsal::find_casts(Node *node, void *rehearsal)
{
    if (node == nullptr)
        return false;
    if (IsA(node, Query))
        return query_tree_walker(castNode(Query, node), tree_callback(find_casts), rehearsal, 0);

    auto *self = static_cast<Rehearsal *>(rehearsal);
    if (IsA(node, RelabelType)) {
        if (const RelabelType *cast = castNode(RelabelType, node);
            cast->relabelformat == COERCE_EXPLICIT_CAST)
            self->note_cast(reinterpret_cast<Node *>(cast->arg), cast->resulttype, cast->location);
    } else if (IsA(node, FuncExpr)) {
        if (const FuncExpr *cast = castNode(FuncExpr, node);
            cast->funcformat == COERCE_EXPLICIT_CAST)
            self->note_cast(static_cast<Node *>(linitial(cast->args)), cast->funcresulttype,
                            cast->location);
    }
    return expression_tree_walker(node, tree_callback(find_casts), rehearsal);
}

void Rehearsal::note_cast(Node *argument, Oid result, int location)
{
    if ((result != INT2OID && result != INT4OID) || location < 0)
        return;
    const Oid type = exprType(argument);
    const Oid base = new_types_.replaces_domain(type) ? INT8OID : getBaseType(type);
    if (base == INT8OID)
        narrowing_casts = bms_add_member(narrowing_casts, location);
    else if (base == INT2OID || base == result)
        lossless_casts = bms_add_member(lossless_casts, location);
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

    Rehearsal widened{definition, new_types, table, function};
    if (widened.narrowing_casts != nullptr) {
        const Rehearsal today{definition, NewTypes{nullptr}, table, function};
        definition = cast_to_bigint(definition,
                                    bms_intersect(widened.narrowing_casts, today.lossless_casts));
        widened = Rehearsal{definition, new_types, table, function};
    }
    return Row{}.add_text(definition).add(oid_array(widened.result_types)).to_datum(fcinfo);
}
