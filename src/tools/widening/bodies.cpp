// Parses each statement of a SQL or PL/pgSQL function, as if the keys had been widened already.
//
// PostgreSQL records no dependencies for a body that is a string, and parses a statement only when
// it comes to run it. So nothing else would tell that a trigger is about to fail at every insert.
// As in reparse.cpp, the trees are never planned or run.

#include "pg/function.h"
#include "pg/transaction.h"
#include "tools/widening/reparse.h"

extern "C" {
#include "parser/scanner.h"
#include "plpgsql.h"
}

namespace snowflake
{
namespace
{

// Calls work() under a search path, and returns its error or null. The subtransaction is always
// rolled back, which releases the parser's locks.
template <typename Work>
const ErrorData *attempt(const char *path, Work work)
{
    return error_of([&] {
        set_config_option("search_path", path, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_LOCAL, true,
                          0, false);
        work();
    });
}

bool mentions(const char *text, const char *word)
{
    return strcasestr(text, word) != nullptr;
}

template <typename Function>
Function *plpgsql_function(const char *name)
{
    return reinterpret_cast<Function *>(
        load_external_function("$libdir/plpgsql", name, true, nullptr));
}

// Compiles a function as CREATE FUNCTION does. PL/pgSQL keeps the result for each collation of the
// arguments. No call may ever find it, because its types were looked up on a path that any role can
// choose. So it is kept under an OID that is no collation's, which the compiler only copies. A
// second such OID keeps a success on the application's path from hiding a failure on a widening's.
const PLpgSQL_function *compile(Oid function)
{
    const bool is_bare = strcmp(namespace_search_path, "pg_catalog, pg_temp") == 0;
    FmgrInfo callee{};
    callee.fn_oid = function;
    callee.fn_mcxt = CurrentMemoryContext;
    TriggerData trigger{};
    trigger.type = T_TriggerData;
    auto *call = static_cast<FunctionCallInfo>(palloc0(SizeForFunctionCallInfo(0)));
    call->flinfo = &callee;
    call->fncollation = is_bare ? NamespaceRelationId : ProcedureRelationId;
    if (get_func_rettype(function) == TRIGGEROID)
        call->context = reinterpret_cast<Node *>(&trigger);
    return plpgsql_function<decltype(plpgsql_compile)>("plpgsql_compile")(call, true);
}

// A declaration with %TYPE, which leaves no trace in what is compiled.
struct TypeCopy {
    const char *variable;
    List *original; // the parts of the name before %TYPE
};

List *find_type_copies(const char *source)
{
    core_yy_extra_type extra;
    core_yyscan_t scanner = scanner_init(source, &extra, &ScanKeywords, ScanKeywordTokens);
    List *copies = NIL;
    TypeCopy last{nullptr, NIL}; // the latest dotted name, and the word before it
    core_YYSTYPE value;
    int location = 0;
    int previous = 0;
    while (const int token = core_yylex(&value, &location, scanner)) {
        const auto first = static_cast<unsigned char>(source[location]);
        if (isalpha(first) != 0 || first == '_' || first == '"' || IS_HIGHBIT_SET(first)) {
            if (previous == '.') {
                last.original = lappend(last.original, makeString(value.str));
            } else if (previous == '%' && strcmp(value.str, "type") == 0) {
                if (last.variable != nullptr)
                    copies = lappend(copies, new (palloc(sizeof(TypeCopy))) TypeCopy{last});
                last = {nullptr, NIL};
            } else {
                const char *word = last.original != NIL ? strVal(llast(last.original)) : nullptr;
                if (word == nullptr || last.variable == nullptr || strcmp(word, "constant") != 0)
                    last.variable = word;
                last.original = lappend(NIL, makeString(value.str));
            }
        } else if (token != '.' && token != '%') {
            last = {nullptr, NIL};
        }
        previous = token;
    }
    scanner_finish(scanner);
    return copies;
}

bool tells_tables_apart(const PLpgSQL_expr *condition)
{
    return condition != nullptr &&
           (mentions(condition->query, "tg_table_") || mentions(condition->query, "tg_rel") ||
            mentions(condition->query, "tg_argv"));
}

// The raw tree of an expression, or null if it has a clause that could make it yield no row.
Node *raw_expression(const PLpgSQL_expr *expression)
{
    const SelectStmt *select = castNode(
        SelectStmt,
        linitial_node(RawStmt, raw_parser(expression->query, RAW_PARSE_PLPGSQL_EXPR))->stmt);
    if (list_length(select->targetList) != 1 || select->fromClause != NIL ||
        select->whereClause != nullptr)
        return nullptr;
    return linitial_node(ResTarget, select->targetList)->val;
}

bool is_table_name(Node *node)
{
    if (node == nullptr || !IsA(node, ColumnRef))
        return false;
    const std::string_view name = NameListToString(castNode(ColumnRef, node)->fields);
    return name == "tg_table_name" || name == "tg_relname";
}

// Whether a condition holds for a trigger's table, if it only compares TG_TABLE_NAME with literals.
// A CASE with a `subject` has conditions of the form "variable IN (...)".
std::optional<bool> holds_for(const char *table, const PLpgSQL_expr *condition,
                              const PLpgSQL_expr *subject)
{
    Node *tree = raw_expression(condition);
    if (table == nullptr || tree == nullptr || !IsA(tree, A_Expr))
        return std::nullopt;
    const A_Expr *test = castNode(A_Expr, tree);
    const std::string_view sign = NameListToString(test->name);
    if ((test->kind != AEXPR_OP && test->kind != AEXPR_IN) || (sign != "=" && sign != "<>"))
        return std::nullopt;

    Node *name = subject != nullptr ? raw_expression(subject) : test->lexpr;
    Node *others = test->rexpr;
    if (test->kind == AEXPR_OP && is_table_name(others))
        std::swap(name, others);
    if (others == nullptr || !is_table_name(name))
        return std::nullopt;

    bool is_listed = false;
    const List *literals = IsA(others, List) ? castNode(List, others) : lappend(NIL, others);
    foreach_ptr(Node, literal, literals) {
        if (!IsA(literal, A_Const) || !IsA(&castNode(A_Const, literal)->val, String))
            return std::nullopt;
        is_listed = is_listed || strcmp(strVal(&castNode(A_Const, literal)->val), table) == 0;
    }
    return is_listed == (sign == "=");
}

// A statement or an expression of a function.
struct Part {
    Node *parsed;                   // in SQL
    const PLpgSQL_expr *expression; // in PL/pgSQL
    bool is_returned;               // by RETURN QUERY
};

// Collects the parts of a PL/pgSQL function.
struct PartSearch {
    const char *table = nullptr; // the value of TG_TABLE_NAME, if that is known
    List *parts = NIL;
    bool may_not_run = false; // for the trigger's table, so the parts are left out
    int returns = 0;          // the RETURN statements so far

    // The state of an IF or a CASE, from one branch to the next.
    struct Choice {
        const PLpgSQL_expr *subject = nullptr;
        bool is_by_table = false;
        bool is_decided = false; // no later branch runs for the table
        // As they were at the first test of the table:
        bool may_not_run = false;
        int returns = 0;
    };

    void add(const PLpgSQL_expr *expression, bool is_returned = false)
    {
        if (expression != nullptr && !may_not_run)
            parts =
                lappend(parts, new (palloc(sizeof(Part))) Part{nullptr, expression, is_returned});
    }

    void add_all(const List *expressions)
    {
        foreach_ptr(const PLpgSQL_expr, expression, expressions)
            add(expression);
    }

    void visit_all(const List *statements)
    {
        foreach_ptr(const PLpgSQL_stmt, statement, statements)
            visit(statement);
    }

    void visit(const PLpgSQL_stmt *statement);
    void visit_if(const PLpgSQL_stmt_if *statement);
    void visit_case(const PLpgSQL_stmt_case *statement);
    void visit_branch(Choice &choice, const PLpgSQL_expr *condition, const List *statements);
    void visit_else(const Choice &choice, const List *statements);
};

template <typename Kind>
const Kind *as(const PLpgSQL_stmt *statement)
{
    return reinterpret_cast<const Kind *>(statement);
}

void PartSearch::visit(const PLpgSQL_stmt *statement)
{
    check_stack_depth();
    switch (statement->cmd_type) {
    case PLPGSQL_STMT_BLOCK:
        if (const auto *handlers = as<PLpgSQL_stmt_block>(statement)->exceptions) {
            foreach_ptr(const PLpgSQL_exception, handler, handlers->exc_list)
                visit_all(handler->action);
        }
        return visit_all(as<PLpgSQL_stmt_block>(statement)->body);
    case PLPGSQL_STMT_IF:
        return visit_if(as<PLpgSQL_stmt_if>(statement));
    case PLPGSQL_STMT_CASE:
        return visit_case(as<PLpgSQL_stmt_case>(statement));
    case PLPGSQL_STMT_LOOP:
        return visit_all(as<PLpgSQL_stmt_loop>(statement)->body);
    case PLPGSQL_STMT_WHILE:
        add(as<PLpgSQL_stmt_while>(statement)->cond);
        return visit_all(as<PLpgSQL_stmt_while>(statement)->body);
    case PLPGSQL_STMT_FORI:
        add(as<PLpgSQL_stmt_fori>(statement)->lower);
        add(as<PLpgSQL_stmt_fori>(statement)->upper);
        return visit_all(as<PLpgSQL_stmt_fori>(statement)->body);
    case PLPGSQL_STMT_FORS:
        add(as<PLpgSQL_stmt_fors>(statement)->query);
        [[fallthrough]];
    case PLPGSQL_STMT_FORC:
    case PLPGSQL_STMT_DYNFORS:
        return visit_all(as<PLpgSQL_stmt_forq>(statement)->body);
    case PLPGSQL_STMT_FOREACH_A:
        add(as<PLpgSQL_stmt_foreach_a>(statement)->expr);
        return visit_all(as<PLpgSQL_stmt_foreach_a>(statement)->body);
    case PLPGSQL_STMT_ASSIGN:
        return add(as<PLpgSQL_stmt_assign>(statement)->expr);
    case PLPGSQL_STMT_PERFORM:
        return add(as<PLpgSQL_stmt_perform>(statement)->expr);
    case PLPGSQL_STMT_CALL:
        return add(as<PLpgSQL_stmt_call>(statement)->expr);
    case PLPGSQL_STMT_EXECSQL:
        return add(as<PLpgSQL_stmt_execsql>(statement)->sqlstmt);
    case PLPGSQL_STMT_DYNEXECUTE:
        add(as<PLpgSQL_stmt_dynexecute>(statement)->query);
        return add_all(as<PLpgSQL_stmt_dynexecute>(statement)->params);
    case PLPGSQL_STMT_OPEN:
        return add(as<PLpgSQL_stmt_open>(statement)->query);
    case PLPGSQL_STMT_EXIT:
        return add(as<PLpgSQL_stmt_exit>(statement)->cond);
    case PLPGSQL_STMT_ASSERT:
        return add(as<PLpgSQL_stmt_assert>(statement)->cond);
    case PLPGSQL_STMT_RAISE:
        return add_all(as<PLpgSQL_stmt_raise>(statement)->params);
    case PLPGSQL_STMT_RETURN:
        ++returns;
        return add(as<PLpgSQL_stmt_return>(statement)->expr);
    case PLPGSQL_STMT_RETURN_NEXT:
        return add(as<PLpgSQL_stmt_return_next>(statement)->expr);
    case PLPGSQL_STMT_RETURN_QUERY:
        return add(as<PLpgSQL_stmt_return_query>(statement)->query, true);
    default:
        return;
    }
}

void PartSearch::visit_if(const PLpgSQL_stmt_if *statement)
{
    Choice choice;
    visit_branch(choice, statement->cond, statement->then_body);
    foreach_ptr(const PLpgSQL_if_elsif, branch, statement->elsif_list)
        visit_branch(choice, branch->cond, branch->stmts);
    visit_else(choice, statement->else_body);
}

void PartSearch::visit_case(const PLpgSQL_stmt_case *statement)
{
    Choice choice{statement->t_expr};
    add(statement->t_expr);
    foreach_ptr(const PLpgSQL_case_when, branch, statement->case_when_list)
        visit_branch(choice, branch->expr, branch->stmts);
    visit_else(choice, statement->else_stmts);
}

void PartSearch::visit_branch(Choice &choice, const PLpgSQL_expr *condition, const List *statements)
{
    if (choice.is_decided)
        return;
    // The variable that holds the subject of a CASE gets its type only at run time.
    if (!tells_tables_apart(choice.subject))
        add(condition);
    if (tells_tables_apart(choice.subject) || tells_tables_apart(condition)) {
        if (!choice.is_by_table)
            choice = {choice.subject, true, false, may_not_run, returns};
        const std::optional<bool> holds = holds_for(table, condition, choice.subject);
        if (!holds.has_value())
            may_not_run = true;
        else if (*holds)
            choice.is_decided = true;
        else
            return;
    }
    visit_all(statements);
}

// What follows a choice may never run for the table, if a branch for that table can return.
void PartSearch::visit_else(const Choice &choice, const List *statements)
{
    if (!choice.is_decided)
        visit_all(statements);
    if (choice.is_by_table)
        may_not_run = choice.may_not_run || returns > choice.returns;
}

// Reads those of the dropped `literals` that name an object, which runs no application code.
bool look_up_names(Node *node, void *literals)
{
    if (node == nullptr)
        return false;
    if (IsA(node, Query))
        return query_tree_walker(castNode(Query, node), tree_callback(look_up_names), literals, 0);
    if (!IsA(node, Const))
        return expression_tree_walker(node, tree_callback(look_up_names), literals);

    const Const *constant = castNode(Const, node);
    switch (constant->consttype) {
    case REGCLASSOID:
    case REGCONFIGOID:
    case REGDICTIONARYOID:
    case REGPROCOID:
    case REGPROCEDUREOID:
    case REGTYPEOID:
        foreach_ptr(A_Const, literal, static_cast<List *>(literals)) {
            if (literal->location != constant->location)
                continue;
            Oid input = InvalidOid;
            Oid parameter = InvalidOid;
            getTypeInputInfo(constant->consttype, &input, &parameter);
            OidInputFunctionCall(input, strVal(&literal->val), parameter, -1);
        }
        return false;
    default:
        return false;
    }
}

bool add_calls(Node *node, void *calls)
{
    if (node == nullptr)
        return false;
    if (IsA(node, Query))
        return query_tree_walker(castNode(Query, node), tree_callback(add_calls), calls, 0);
    if (IsA(node, CallStmt))
        return add_calls(reinterpret_cast<Node *>(castNode(CallStmt, node)->funcexpr), calls);

    const auto add = [](Oid function, void *list) {
        *static_cast<List **>(list) = lappend_oid(*static_cast<List **>(list), function);
        return false;
    };
    check_functions_in_node(node, add, calls);
    return expression_tree_walker(node, tree_callback(add_calls), calls);
}

// What stands for a value whose type is known only at run time. It matches any argument.
Node *untyped_value()
{
    return reinterpret_cast<Node *>(makeNullConst(UNKNOWNOID, -1, InvalidOid));
}

class Body
{
public:
    Body(Oid function, NewTypes new_types) : function_(function), new_types_(new_types) {}

    // Makes NEW, OLD and these transition tables stand for the rows of a table.
    void fire_on(Oid table, ArrayType *transition_tables);

    // The parts of the function. One in another language has none.
    List *read();

    // Raises the error that the part would meet. Otherwise returns the functions that it calls.
    List *analyze(const Part *part);

private:
    static Node *resolve_before(ParseState *state, ColumnRef *reference);
    static Node *resolve_after(ParseState *state, ColumnRef *reference, Node *resolved);
    static Node *resolve_number(ParseState *state, ParamRef *reference);
    Node *variable(const List *names) const;
    Oid type_of(const PLpgSQL_var *declared) const;
    Node *value_of(Oid type) const;
    Node *field_of(Oid row_type, const char *name) const;
    Oid future(Oid type) const { return new_types_.replaces_domain(type) ? INT8OID : type; }
    void check_result(ParseState *state, const Query *query) const;

    Oid function_;
    NewTypes new_types_;
    Oid trigger_row_ = RECORDOID;
    const char *trigger_table_ = nullptr;
    QueryEnvironment *transition_tables_ = nullptr;
    SQLFunctionParseInfoPtr parameters_ = nullptr; // of a SQL function
    const PLpgSQL_function *compiled_ = nullptr;
    List *type_copies_ = NIL;
    const Part *part_ = nullptr;
};

void Body::fire_on(Oid table, ArrayType *transition_tables)
{
    trigger_row_ = get_rel_type_id(table);
    // The row triggers of a partitioned table see the names of its partitions.
    if (get_rel_relkind(table) != RELKIND_PARTITIONED_TABLE)
        trigger_table_ = get_rel_name(table);
    transition_tables_ = create_queryEnv();
    ArrayIterator names = array_create_iterator(transition_tables, 0, nullptr);
    Datum name = 0;
    bool is_null = false;
    while (array_iterate(names, &name, &is_null)) {
        if (is_null)
            continue;
        auto *rows =
            static_cast<EphemeralNamedRelation>(palloc0(sizeof(EphemeralNamedRelationData)));
        rows->md.name = NameStr(*DatumGetName(name));
        rows->md.reliddesc = table;
        rows->md.enrtype = ENR_NAMED_TUPLESTORE;
        if (get_ENR(transition_tables_, rows->md.name) == nullptr)
            register_ENR(transition_tables_, rows);
    }
}

List *Body::read()
{
    HeapTuple row = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(function_));
    if (row == nullptr)
        return NIL;
    bool is_null = false;
    const char *source =
        TextDatumGetCString(SysCacheGetAttr(PROCOID, row, Anum_pg_proc_prosrc, &is_null));
    const Oid language = reinterpret_cast<Form_pg_proc>(GETSTRUCT(row))->prolang;

    PartSearch search{trigger_table_};
    if (language == SQLlanguageId) {
        parameters_ = prepare_sql_fn_parse_info(row, nullptr, InvalidOid);
        foreach_ptr(const RawStmt, statement, raw_parser(source, RAW_PARSE_DEFAULT))
            search.parts = lappend(search.parts, new (palloc(sizeof(Part)))
                                                     Part{statement->stmt, nullptr, false});
    } else if (language == get_language_oid("plpgsql", true)) {
        compiled_ = compile(function_);
        type_copies_ = find_type_copies(source);
        for (int number = 0; number < compiled_->ndatums; ++number) {
            if (compiled_->datums[number]->dtype != PLPGSQL_DTYPE_VAR)
                continue;
            const auto *declared = reinterpret_cast<PLpgSQL_var *>(compiled_->datums[number]);
            search.add(declared->cursor_explicit_expr != nullptr ? declared->cursor_explicit_expr
                                                                 : declared->default_val);
        }
        search.visit(reinterpret_cast<PLpgSQL_stmt *>(compiled_->action));
    }
    return search.parts;
}

List *Body::analyze(const Part *part)
{
    part_ = part;
    Node *statement = part->parsed;
    if (const PLpgSQL_expr *expression = part->expression)
        statement =
            linitial_node(RawStmt, raw_parser(expression->query, expression->parseMode))->stmt;
    if (IsA(statement, PLAssignStmt))
        statement = reinterpret_cast<Node *>(castNode(PLAssignStmt, statement)->val);
    if (!is_query(statement) && !IsA(statement, CallStmt))
        return NIL;
    List *literals = NIL;
    drop_literals(statement, static_cast<void *>(&literals));

    ParseState *state = make_parsestate(nullptr);
    state->p_queryEnv = transition_tables_;
    state->p_ref_hook_state = this;
    state->p_pre_columnref_hook = resolve_before;
    state->p_post_columnref_hook = resolve_after;
    state->p_paramref_hook = resolve_number;
    Query *query = transformStmt(state, statement);
    if (part->is_returned)
        check_result(state, query);
    free_parsestate(state);

    look_up_names(reinterpret_cast<Node *>(query), literals);

    List *calls = NIL;
    add_calls(query->utilityStmt != nullptr ? query->utilityStmt : reinterpret_cast<Node *>(query),
              static_cast<void *>(&calls));
    return calls;
}

// RETURN QUERY casts nothing.
void Body::check_result(ParseState *state, const Query *query) const
{
    Oid result = InvalidOid;
    TupleDesc columns = nullptr;
    const TypeFuncClass kind = get_func_result_type(function_, &result, &columns);
    if (kind != TYPEFUNC_SCALAR && kind != TYPEFUNC_COMPOSITE)
        return;

    List *declared = columns == nullptr ? lappend_oid(NIL, future(result)) : NIL;
    for (int index = 0; columns != nullptr && index < columns->natts; ++index) {
        const FormData_pg_attribute *column = TupleDescAttr(columns, index);
        const bool follows_table =
            OidIsValid(new_types_.of_column(get_typ_typrelid(result), column->attnum));
        if (!column->attisdropped)
            declared = lappend_oid(declared, follows_table ? InvalidOid : future(column->atttypid));
    }

    foreach_ptr(const TargetEntry, column, query->targetList) {
        if (column->resjunk || column->resno > list_length(declared))
            break;
        // The parser calls no hook for the columns of a "*".
        auto *value = reinterpret_cast<Node *>(column->expr);
        const Oid widened = IsA(value, Var) ? new_types_.of_resolved(state, value) : InvalidOid;
        const Oid type = OidIsValid(widened) ? future(widened) : exprType(value);
        const Oid expected = list_nth_oid(declared, column->resno - 1);
        if ((type == INT8OID || type == INT8ARRAYOID || type == NUMERICOID) &&
            OidIsValid(expected) && type != expected)
            ereport(ERROR, errcode(ERRCODE_INVALID_FUNCTION_DEFINITION),
                    errmsg("returned type %s does not match expected type %s in column %d",
                           format_type_be(type), format_type_be(expected), column->resno));
    }
}

// The type that a variable will have. InvalidOid if it copies that of another variable, or if two
// variables have the name that a declaration with %TYPE gives.
Oid Body::type_of(const PLpgSQL_var *declared) const
{
    const Oid today = declared->datatype->typoid;
    const List *original = NIL;
    foreach_ptr(const TypeCopy, copy, type_copies_) {
        if (strcmp(copy->variable, declared->refname) == 0)
            original = copy->original;
    }
    if (original == NIL)
        return today;

    for (int number = 0; number < compiled_->ndatums; ++number) {
        const PLpgSQL_datum *other = compiled_->datums[number];
        if (number != declared->dno && other->dtype == PLPGSQL_DTYPE_VAR &&
            strcmp(reinterpret_cast<const PLpgSQL_var *>(other)->refname, declared->refname) == 0)
            return InvalidOid;
    }
    if (list_length(original) == 1)
        return InvalidOid;

    List *table_name = list_truncate(list_copy(original), list_length(original) - 1);
    const Oid table = RangeVarGetRelid(makeRangeVarFromNameList(table_name), NoLock, true);
    const AttrNumber number = get_attnum(table, strVal(llast(original)));
    if (get_atttype(table, number) != today)
        return InvalidOid;
    const Oid widened = new_types_.of_column(table, number);
    return OidIsValid(widened) ? widened : today;
}

Node *Body::value_of(Oid type) const
{
    if (type == RECORDOID || !OidIsValid(type))
        return untyped_value();
    Param *value = makeNode(Param);
    value->paramkind = PARAM_EXTERN;
    value->paramtype = future(type);
    value->paramtypmod = -1;
    value->paramcollid = get_typcollation(value->paramtype);
    value->location = -1;
    return reinterpret_cast<Node *>(value);
}

Node *Body::field_of(Oid row_type, const char *name) const
{
    const Oid table = get_typ_typrelid(row_type);
    const AttrNumber number = get_attnum(table, name);
    const Oid widened = new_types_.of_column(table, number);
    return value_of(OidIsValid(widened) ? widened : get_atttype(table, number));
}

// The variable of PL/pgSQL, or the field of one, that a name stands for. Null if there is none.
Node *Body::variable(const List *names) const
{
    std::array<const char *, 3> words{};
    const int count = list_length(names);
    if (count > static_cast<int>(words.size()))
        return nullptr;
    for (int index = 0; index < count; ++index) {
        auto *word = static_cast<Node *>(list_nth(names, index));
        words[index] = IsA(word, String) ? strVal(word) : "*";
    }

    int used = 0;
    const PLpgSQL_nsitem *item = plpgsql_function<decltype(plpgsql_ns_lookup)>("plpgsql_ns_lookup")(
        part_->expression->ns, false, words[0], words[1], words[2], &used);
    if (item == nullptr)
        return nullptr;
    const PLpgSQL_datum *datum = compiled_->datums[item->itemno];
    if (item->itemtype == PLPGSQL_NSTYPE_VAR)
        return value_of(type_of(reinterpret_cast<const PLpgSQL_var *>(datum)));

    const bool is_trigger_row =
        compiled_->fn_is_trigger == PLPGSQL_DML_TRIGGER &&
        (item->itemno == compiled_->new_varno || item->itemno == compiled_->old_varno);
    const Oid type =
        is_trigger_row ? trigger_row_ : reinterpret_cast<const PLpgSQL_rec *>(datum)->rectypeid;
    return used == count || IsA(llast(names), A_Star) ? value_of(type)
                                                      : field_of(type, words[used]);
}

Node *Body::resolve_before(ParseState *state, ColumnRef *reference)
{
    const auto *self = static_cast<const Body *>(state->p_ref_hook_state);
    return self->compiled_ != nullptr && self->compiled_->resolve_option == PLPGSQL_RESOLVE_VARIABLE
               ? self->variable(reference->fields)
               : nullptr;
}

Node *Body::resolve_after(ParseState *state, ColumnRef *reference, Node *resolved)
{
    const auto *self = static_cast<const Body *>(state->p_ref_hook_state);
    if (resolved != nullptr) {
        const Oid type = self->new_types_.of_resolved(state, resolved);
        if (IsA(resolved, Var) && OidIsValid(type))
            castNode(Var, resolved)->vartype = self->future(type);
        return nullptr;
    }
    if (self->compiled_ != nullptr)
        return self->variable(reference->fields);

    ParseState *sql = make_parsestate(nullptr);
    sql_fn_parser_setup(sql, self->parameters_);
    Node *parameter = sql->p_post_columnref_hook(sql, reference, nullptr);
    if (parameter != nullptr && IsA(parameter, FieldSelect) &&
        !IsA(llast(reference->fields), A_Star))
        return self->field_of(
            exprType(reinterpret_cast<Node *>(castNode(FieldSelect, parameter)->arg)),
            strVal(llast(reference->fields)));
    return parameter != nullptr ? self->value_of(exprType(parameter)) : nullptr;
}

Node *Body::resolve_number(ParseState *state, ParamRef *reference)
{
    const auto *self = static_cast<const Body *>(state->p_ref_hook_state);
    if (self->compiled_ != nullptr)
        return self->variable(lappend(NIL, makeString(psprintf("$%d", reference->number))));
    return reference->number >= 1 && reference->number <= self->parameters_->nargs
               ? self->value_of(self->parameters_->argtypes[reference->number - 1])
               : nullptr;
}

// Adds a row for each part of the function, or one for the error that keeps it from being read.
void list_parts(FunctionCallInfo fcinfo, Body &body, const char *path)
{
    List *parts = NIL;
    const auto report = [&](const ErrorData *error, const List *calls) {
        Row()
            .add_text(error != nullptr ? unpack_sql_state(error->sqlerrcode) : nullptr)
            .add_text(error != nullptr ? error->message : nullptr)
            .add(oid_array(calls))
            .append_to_table(fcinfo);
    };
    if (const ErrorData *error = attempt(path, [&] { parts = body.read(); }))
        report(error, NIL);
    foreach_ptr(const Part, part, parts) {
        CHECK_FOR_INTERRUPTS();
        List *calls = NIL;
        const ErrorData *error = attempt(path, [&] { calls = body.analyze(part); });
        report(error, calls);
    }
}

} // namespace

SQL_FUNCTION(parse_body)
{
    Body body{PG_GETARG_OID(0), NewTypes{PG_GETARG_JSONB_P(2)}};
    if (OidIsValid(PG_GETARG_OID(3)))
        body.fire_on(PG_GETARG_OID(3), PG_GETARG_ARRAYTYPE_P(4));
    begin_table(fcinfo);
    list_parts(fcinfo, body, text_to_cstring(PG_GETARG_TEXT_PP(1)));
    PG_RETURN_VOID();
}

} // namespace snowflake
