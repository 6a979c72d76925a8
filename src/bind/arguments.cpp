// Except in CALL, the expressions are still raw parse trees. So a call is served by putting the
// replacements' schema into its name: the replacement of the same name takes the same arguments.

#include "bind/arguments.h"

#include "bind/replacements.h"
#include "bind/serve.h"
#include "pg/transaction.h"
#include "sequence/cluster.h"

namespace snowflake
{
namespace
{

struct Walk {
    bool may_change; // otherwise it only looks for a call
    ParseState *parse_state;
    bool has_call = false;
};

// PostgreSQL's function of that name, if the call can lead to no other. The parser could choose
// among several, but it can be asked only where the arguments name no column.
Oid native_function(const FuncCall &call, ParseState *parse_state)
{
    const std::string_view name = strVal(llast(call.funcname));
    if (name != "nextval" && name != "currval" && name != "lastval" && name != "setval")
        return InvalidOid;
    if (parse_state != nullptr) {
        Node *parsed = transformExpr(parse_state, static_cast<Node *>(copyObjectImpl(&call)),
                                     EXPR_KIND_EXECUTE_PARAMETER);
        return IsA(parsed, FuncExpr) ? castNode(FuncExpr, parsed)->funcid : InvalidOid;
    }
    FuncCandidateList found = functions_named(call.funcname, list_length(call.args));
    return found != nullptr && found->next == nullptr ? found->oid : InvalidOid;
}

bool serve_by_name(Node *node, void *context)
{
    auto &walk = *static_cast<Walk *>(context);
    if (node == nullptr || IsA(node, SubLink)) // none of these places allows a subquery
        return false;
    if (IsA(node, FuncCall)) {
        FuncCall *call = castNode(FuncCall, node);
        if (const Oid function = native_function(*call, walk.parse_state);
            is_sequence_function(function) && is_served(function, InvalidOid)) {
            walk.has_call = true;
            if (walk.may_change)
                call->funcname = lappend(lappend(NIL, makeString(pstrdup(replacement_schema))),
                                         llast(call->funcname));
        }
    }
    return raw_expression_tree_walker(node, tree_callback(serve_by_name), context);
}

// Returns whether the expression, or the list of them, has a call to serve.
bool visit(void *expression, Walk &walk)
{
    Walk inner{walk.may_change, walk.parse_state};
    serve_by_name(static_cast<Node *>(expression), &inner);
    walk.has_call |= inner.has_call;
    return inner.has_call;
}

void visit_bounds(PartitionBoundSpec *bounds, Walk &walk)
{
    if (bounds == nullptr)
        return;
    for (List *values : {bounds->listdatums, bounds->lowerdatums, bounds->upperdatums})
        visit(values, walk);
}

// Whether ADD COLUMN is sure to add the column everywhere. It may pass over one that exists, or
// merge with one that a child has, and such a column must keep its default. A cluster fills no
// shard from nextval(), and takes no second command beside this one.
bool adds_column_everywhere(AlterTableStmt &statement, const ColumnDef &column)
{
    require_writable("ALTER TABLE");
    const Oid relid = AlterTableLookupRelation(&statement, AlterTableGetLockLevel(statement.cmds));
    if (cluster_hooks != nullptr && cluster_hooks->is_shared(relid))
        return false;
    foreach_oid(table, OidIsValid(relid) ? find_all_inheritors(relid, NoLock, nullptr) : NIL) {
        if (get_attnum(table, column.colname) != InvalidAttrNumber)
            return false;
    }
    return OidIsValid(relid);
}

// The existing rows are filled from the default that the column is added with. So that default is
// served, and a command that follows puts the one that the user wrote in its place.
void visit_new_column(AlterTableStmt &statement, int index, Walk &walk)
{
    auto *column = castNode(ColumnDef, list_nth_node(AlterTableCmd, statement.cmds, index)->def);
    foreach_ptr(Constraint, constraint, column->constraints) {
        if (constraint->contype != CONSTR_DEFAULT)
            continue;
        auto *served = static_cast<Node *>(copyObjectImpl(constraint->raw_expr));
        if (!visit(served, walk) || !walk.may_change || !adds_column_everywhere(statement, *column))
            continue;
        AlterTableCmd *restore = makeNode(AlterTableCmd);
        restore->subtype = AT_ColumnDefault;
        restore->name = column->colname;
        restore->def = std::exchange(constraint->raw_expr, served);
        statement.cmds = list_insert_nth(statement.cmds, index + 1, restore);
    }
}

void visit_alteration(AlterTableStmt &statement, Walk &walk)
{
    for (int index = 0; index < list_length(statement.cmds); ++index) {
        const AlterTableCmd *command = list_nth_node(AlterTableCmd, statement.cmds, index);
        if (command->subtype == AT_AddColumn)
            visit_new_column(statement, index, walk);
        else if (command->subtype == AT_AlterColumnType)
            visit(castNode(ColumnDef, command->def)->raw_default, walk);
        else if (command->subtype == AT_AttachPartition)
            visit_bounds(castNode(PartitionCmd, command->def)->bound, walk);
    }
}

void visit_statement(Node *statement, const char *source, Walk &walk)
{
    switch (statement != nullptr ? nodeTag(statement) : T_Invalid) {
    case T_AlterTableStmt:
        return visit_alteration(*castNode(AlterTableStmt, statement), walk);
    case T_CopyStmt:
        visit(castNode(CopyStmt, statement)->whereClause, walk);
        return;
    case T_CreateStmt:
    case T_CreateForeignTableStmt: // which begins with a CreateStmt
        return visit_bounds(reinterpret_cast<CreateStmt *>(statement)->partbound, walk);
    case T_ExecuteStmt:
        walk.parse_state = make_parsestate(nullptr);
        walk.parse_state->p_sourcetext = source;
        visit(castNode(ExecuteStmt, statement)->params, walk);
        return free_parsestate(std::exchange(walk.parse_state, nullptr));

    // These may hold an EXECUTE.
    case T_CreateTableAsStmt:
        return visit_statement(castNode(CreateTableAsStmt, statement)->query, source, walk);
    case T_ExplainStmt:
        return visit_statement(castNode(ExplainStmt, statement)->query, source, walk);
    case T_Query:
        return visit_statement(castNode(Query, statement)->utilityStmt, source, walk);
    default:
        return;
    }
}

} // namespace

PlannedStmt *serve_arguments(PlannedStmt *planned, const char *source)
{
    const bool is_call = IsA(planned->utilityStmt, CallStmt);
    Walk walk{false, nullptr};
    if (!is_call)
        visit_statement(planned->utilityStmt, source, walk);
    if (is_call ? !has_call_to_serve(castNode(CallStmt, planned->utilityStmt)->funcexpr->args)
                : !walk.has_call)
        return planned;

    planned = static_cast<PlannedStmt *>(copyObjectImpl(planned));
    walk.may_change = true;
    if (is_call)
        serve_expression(castNode(CallStmt, planned->utilityStmt)->funcexpr->args);
    else
        visit_statement(planned->utilityStmt, source, walk);
    return planned;
}

} // namespace snowflake
