// Every way to read a sequence becomes a call of sequence_position(), with a second argument that
// names the reader. SQL cannot write that call, since the function is declared with one argument.
// A function of its own would be missing from the catalog of release 1.1.

#include "bind/last_value.h"

#include "bind/first_binding.h"
#include "bind/replacements.h"
#include "bind/snowflake_sequence.h"
#include "bind/upgrading.h"
#include "pg/catalog.h"
#include "pg/function.h"
#include "sequence/label.h"
#include "snowflake/layout_type.h"
#include "snowflake/position.h"

namespace snowflake
{
namespace
{

// The reader is one of PostgreSQL's functions, or this for a scan of the sequence itself.
constexpr Oid scan = InvalidOid;

// Unlike find_replacement(), this works during pg_upgrade.
Oid internal_function(const char *name, std::initializer_list<Oid> types)
{
    const Oid function = find_function(get_namespace_oid(replacement_schema, true), name, types);
    return OidIsValid(function) && is_own_object(ProcedureRelationId, function) ? function
                                                                                : InvalidOid;
}

// InvalidOid if the plan must stay as it is.
Oid position_function(Oid reader = scan)
{
    const char *name = gives_page_lsn(reader) ? "sequence_data" : "sequence_position";
    return IsBinaryUpgrade || serves_calls(Effect::reads) ? internal_function(name, {REGCLASSOID})
                                                          : InvalidOid;
}

FuncExpr *position_call(Oid function, void *sequence, Oid reader)
{
    Const *second =
        makeConst(OIDOID, -1, InvalidOid, sizeof(Oid), ObjectIdGetDatum(reader), false, true);
    return makeFuncExpr(function, RECORDOID, lappend(lappend(NIL, sequence), second), InvalidOid,
                        InvalidOid, COERCE_EXPLICIT_CALL);
}

Expr *field_of(FuncExpr *position, Oid type)
{
    FieldSelect *field = makeNode(FieldSelect);
    field->arg = &position->xpr;
    field->fieldnum = type == INT8OID ? 1 : 2;
    field->resulttype = type;
    field->resulttypmod = -1;
    return &field->xpr;
}

// The call takes the sequence from the row's tableoid. So the scan stays, with its checks of
// privileges, and an outer join that finds no row still gives null.
template <typename VarOrConstVar>
Node *serve_column(VarOrConstVar *column, replace_rte_variables_context *context)
{
    auto *copy = static_cast<Var *>(copyObjectImpl(column));
    if (column->varattno != SEQ_COL_LASTVAL && column->varattno != SEQ_COL_CALLED)
        return reinterpret_cast<Node *>(copy);
    copy->varnosyn = copy->varno;
    copy->varattnosyn = copy->varattno = TableOidAttributeNumber;
    copy->vartype = OIDOID;
    const Oid function = *static_cast<Oid *>(context->callback_arg);
    return reinterpret_cast<Node *>(field_of(position_call(function, copy, scan), column->vartype));
}

// Before 16, an expanded view is named by the first entry of its own range table.
bool is_pg_sequences(const RangeTblEntry &entry)
{
    if (entry.rtekind != RTE_SUBQUERY || entry.subquery->rtable == NIL)
        return false;
    const Oid view =
        OidIsValid(entry.relid) ? entry.relid : rt_fetch(1, entry.subquery->rtable)->relid;
    return OidIsValid(view) && view < FirstNormalObjectId &&
           view == get_relname_relid("pg_sequences", PG_CATALOG_NAMESPACE);
}

// To a monitor, the increment of a parked sequence means that no value is left. pg_dump must see
// that increment, and reads it from the catalog.
void hide_parked_increment(const Query &view)
{
    const auto bigint = [](int64 value) {
        return &makeConst(INT8OID, -1, InvalidOid, sizeof value, Int64GetDatum(value), false,
                          FLOAT8PASSBYVAL)
                    ->xpr;
    };
    foreach_ptr(TargetEntry, target, view.targetList) {
        const auto *column = reinterpret_cast<Var *>(target->expr);
        if (!IsA(column, Var) || column->varattno != Anum_pg_sequence_seqincrement ||
            column->varlevelsup != 0 ||
            rt_fetch(column->varno, view.rtable)->relid != SequenceRelationId)
            continue;
        CaseWhen *parked = makeNode(CaseWhen);
        parked->expr =
            &makeFuncExpr(F_INT8EQ, BOOLOID,
                          lappend(lappend(NIL, copyObjectImpl(column)), bigint(parked_increment)),
                          InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL)
                 ->xpr;
        parked->result = bigint(1);
        CaseExpr *shown = makeNode(CaseExpr);
        shown->casetype = INT8OID;
        shown->args = lappend(NIL, parked);
        shown->defresult = target->expr;
        target->expr = &shown->xpr;
    }
}

Position position_of_bound(const OpenSequence &sequence, const Layout &layout)
{
    const auto [state, found] = read_with_bookmark(sequence.relation);
    const Bookmark bookmark = bookmark_of_bound(sequence, state, found);
    if (IsBinaryUpgrade)
        return position_for_upgrade(sequence, bookmark);

    const SequenceRules &rules = sequence.rules;
    if (bookmark.has_given_ids())
        return {std::clamp(shown_id(layout), rules.min, rules.max), true};
    return bookmark.last_value >= rules.min ? Position{bookmark.last_value, bookmark.is_called}
                                            : Position{rules.min, false};
}

Position position_of_native(const OpenSequence &sequence)
{
    const SequenceState state = read_sequence(sequence.relation);
    return {state.last_value, state.is_called};
}

// Only sequence_data() has a column for the LSN.
Datum to_datum(const Position &position, FunctionCallInfo fcinfo, XLogRecPtr lsn = 0)
{
    return Row{}
        .add_bigint(position.last_value)
        .add(BoolGetDatum(position.is_called))
        .add(UInt64GetDatum(lsn))
        .to_datum(fcinfo);
}

// The sequence may have been unbound since the plan was made.
Datum show(Oid relid, FunctionCallInfo fcinfo)
{
    const OpenSequence sequence = OpenSequence::open_to_read(relid);
    const Binding binding = binding_of(relid);
    const Position position = binding.kind == Binding::snowflake
                                  ? position_of_bound(sequence, binding.layout)
                                  : position_of_native(sequence);
    const XLogRecPtr lsn = read_sequence(sequence.relation).lsn;
    sequence.close();
    return to_datum(position, fcinfo, lsn);
}

// PostgreSQL's function runs first, and so decides who may see what. It gives null for a caller
// who may not, in the versions where that is no error.
Datum show_through(Oid reader, Oid relid, FunctionCallInfo fcinfo)
{
    FmgrInfo function;
    fmgr_info(reader, &function);
    LOCAL_FCINFO(call, 1);
    InitFunctionCallInfoData(*call, &function, 1, InvalidOid, nullptr, nullptr);
    call->args[0] = {ObjectIdGetDatum(relid), false};
    const Datum native = FunctionCallInvoke(call);
    if (call->isnull)
        PG_RETURN_NULL();

    const bool is_bound = binding_of(relid).kind == Binding::snowflake;
    if (reader != F_PG_SEQUENCE_LAST_VALUE) {
        bool is_hidden = false;
        GetAttributeByNum(DatumGetHeapTupleHeader(native), 1, &is_hidden);
        return is_bound && !is_hidden ? show(relid, fcinfo) : native;
    }
    if (!is_bound)
        return to_datum({DatumGetInt64(native), true}, fcinfo);

    const Datum position = show(relid, fcinfo);
    bool is_null = false;
    fcinfo->isnull =
        !DatumGetBool(GetAttributeByNum(DatumGetHeapTupleHeader(position), 2, &is_null));
    return position;
}

// Unlike pg_sequence_last_value(), it keeps no lock: a database can have more sequences than the
// lock table has room for.
Datum show_page(Oid relid, FunctionCallInfo fcinfo)
{
    Relation sequence = try_relation_open(relid, RowExclusiveLock);
    if (sequence == nullptr)
        PG_RETURN_NULL();

    const bool is_readable =
        sequence->rd_rel->relkind == RELKIND_SEQUENCE && !RELATION_IS_OTHER_TEMP(sequence) &&
        (RelationIsPermanent(sequence) || !RecoveryInProgress()) &&
        (pg_class_aclcheck(relid, GetUserId(), ACL_SELECT | ACL_USAGE) == ACLCHECK_OK ||
         has_privs_of_role(GetUserId(), ROLE_PG_MONITOR));
    const SequenceState state = is_readable ? read_sequence(sequence) : SequenceState{};
    relation_close(sequence, RowExclusiveLock);
    if (!is_readable)
        PG_RETURN_NULL();
    return to_datum({state.last_value, state.is_called}, fcinfo, state.lsn);
}

void serve_setval(FuncExpr &call)
{
    const auto *sequence = static_cast<Const *>(linitial(call.args));
    if (!IsA(sequence, Const) ||
        binding_of(DatumGetObjectId(sequence->constvalue)).kind != Binding::snowflake)
        return;
    if (const Oid function = internal_function("setval", {REGCLASSOID, INT8OID, BOOLOID});
        OidIsValid(function))
        call.funcid = function;
}

bool serve_for_upgrade(Node *node, void *context)
{
    if (node == nullptr)
        return false;
    if (IsA(node, Query)) {
        serve_last_values(*castNode(Query, node));
        return query_tree_walker(castNode(Query, node), tree_callback(serve_for_upgrade), context,
                                 0);
    }
    if (IsA(node, FuncExpr)) {
        FuncExpr &call = *castNode(FuncExpr, node);
        (call.funcid == F_SETVAL_REGCLASS_INT8_BOOL ? serve_setval : serve_last_value)(call);
    }
    return expression_tree_walker(node, tree_callback(serve_for_upgrade), context);
}

} // namespace

// A change of binding invalidates the sequence, and with it the plan.
void serve_last_values(Query &query)
{
    for (int index = 1; index <= list_length(query.rtable); ++index) {
        const RangeTblEntry *entry = rt_fetch(index, query.rtable);
        if (unlikely(is_pg_sequences(*entry)) && serves_calls(Effect::reads))
            hide_parked_increment(*entry->subquery);
        if (likely(entry->relkind != RELKIND_SEQUENCE) || entry->rtekind != RTE_RELATION ||
            index == query.resultRelation)
            continue;
        if (Oid function = position_function();
            OidIsValid(function) && binding_of(entry->relid).kind == Binding::snowflake)
            query = *castNode(Query, replace_rte_variables(reinterpret_cast<Node *>(&query), index,
                                                           0, serve_column, &function, nullptr));
    }
}

void serve_last_value(FuncExpr &call)
{
    if (likely(!reads_last_value(call.funcid)))
        return;
    const Oid function = position_function(call.funcid);
    if (!OidIsValid(function))
        return;

    // The argument may be a named one.
    void *sequence = linitial(call.args);
    if (IsA(sequence, NamedArgExpr))
        sequence = castNode(NamedArgExpr, sequence)->arg;
    FuncExpr *position = position_call(function, sequence, call.funcid);

    // The node must stay a call, and unary plus is one that changes nothing.
    call = call.funcresulttype == RECORDOID
               ? *position
               : *makeFuncExpr(F_INT8UP, INT8OID, lappend(NIL, field_of(position, INT8OID)),
                               InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
}

void serve_upgrade(Query &query)
{
    serve_for_upgrade(reinterpret_cast<Node *>(&query), nullptr);
}

SQL_FUNCTION(shown_id)
{
    PG_RETURN_INT64(shown_id(layout_from_text(text_argument(fcinfo, 0, "layout"))));
}

SQL_FUNCTION(sequence_position)
{
    const Oid relid = PG_GETARG_OID(0);
    if (PG_NARGS() == 1)
        return show_page(relid, fcinfo);
    const Oid reader = PG_GETARG_OID(1);
    if (reader == scan)
        return show(relid, fcinfo);

    // pg_get_sequence_data() keeps no lock, since pg_dump calls it for every sequence.
    require_function_execute(reader);
    LockRelationOid(relid, AccessShareLock);
    const Datum position = show_through(reader, relid, fcinfo);
    UnlockRelationOid(relid, AccessShareLock);
    return position;
}

} // namespace snowflake
