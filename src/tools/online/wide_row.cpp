#include "tools/online/wide_row.h"

namespace snowflake
{
namespace
{

ExprState *compile(Node *expression)
{
    if (expression == nullptr)
        return nullptr;
    return ExecInitExpr(expression_planner(static_cast<Expr *>(copyObjectImpl(expression))),
                        nullptr);
}

} // namespace

// The conversions come from the two descriptors alone, so no state can make one misread a value.
WideRow::WideRow(Oid table, TupleDesc narrow, Relation target, int copied_columns,
                 const List *checks)
    : table_(table),
      slot_(MakeSingleTupleTableSlot(CreateTupleDescCopyConstr(target->rd_att), &TTSOpsVirtual)),
      context_(CreateStandaloneExprContext()),
      columns_(static_cast<Column *>(palloc0(target->rd_att->natts * sizeof(Column)))),
      checks_(checks)
{
    context_->ecxt_scantuple = slot_;
    TupleDesc from = with_base_types(narrow), to = with_base_types(target->rd_att);
    for (int index = 0; index < to->natts; ++index) {
        Column &column = columns_[index];
        column.formula = compile(formula_of(target, index + 1, copied_columns));
        column.is_copied = column.formula == nullptr && index < from->natts &&
                           !TupleDescAttr(from, index)->attisdropped &&
                           !TupleDescAttr(to, index)->attisdropped;
        if (column.is_copied)
            column.conversion.prepare(TupleDescAttr(from, index), TupleDescAttr(to, index));
    }
    foreach_ptr(Check, check, checks)
        conditions_ = lappend(conditions_, compile(check->condition));
}

TupleTableSlot *WideRow::make(TupleTableSlot *narrow)
{
    ExecClearTuple(slot_);
    ResetExprContext(context_);
    MemoryContext caller = MemoryContextSwitchTo(context_->ecxt_per_tuple_memory);
    slot_getallattrs(narrow);
    const int width = slot_->tts_tupleDescriptor->natts;
    for (int index = 0; index < width; ++index) {
        slot_->tts_isnull[index] = !columns_[index].is_copied || narrow->tts_isnull[index];
        if (!slot_->tts_isnull[index])
            slot_->tts_values[index] = columns_[index].conversion.apply(narrow->tts_values[index]);
    }
    ExecStoreVirtualTuple(slot_);
    slot_->tts_tableOid = table_;

    for (int index = 0; index < width; ++index) {
        if (columns_[index].formula == nullptr)
            continue;
        slot_->tts_values[index] =
            ExecEvalExpr(columns_[index].formula, context_, &slot_->tts_isnull[index]);
        const FormData_pg_attribute *column = TupleDescAttr(slot_->tts_tupleDescriptor, index);
        if (slot_->tts_isnull[index] && column->attnotnull)
            ereport(ERROR, errcode(ERRCODE_NOT_NULL_VIOLATION),
                    errmsg("column %s of %s would be null once the keys are bigint",
                           quote_identifier(NameStr(column->attname)), shown_name(table_)),
                    errhint("Change the row, or the column's expression."));
    }
    MemoryContextSwitchTo(caller);
    return slot_;
}

void WideRow::check()
{
    for (int index = 0; index < list_length(checks_); ++index)
        if (!ExecCheck(static_cast<ExprState *>(list_nth(conditions_, index)), context_))
            ereport(ERROR, errcode(ERRCODE_CHECK_VIOLATION),
                    errmsg("a row of %s would violate constraint %s once the keys are bigint",
                           shown_name(table_),
                           quote_identifier(static_cast<Check *>(list_nth(checks_, index))->name)),
                    errhint("Change the row or the constraint, and repeat the call."));
}

} // namespace snowflake
