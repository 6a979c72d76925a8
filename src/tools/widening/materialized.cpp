// Gives a new materialized view the rows that its predecessor had. SQL can fill one only by running
// its query, which would read today's data.

#include "pg/function.h"
#include "pg/spi.h"
#include "tools/widening/conversion.h"

namespace snowflake
{
namespace
{

// Any role can call the function. It takes only relations of the caller's that no other transaction
// has seen, so it does nothing that creating the view with another query could not.
Relation open_new(Oid relid, char kind, const char *kind_name)
{
    Relation relation = try_relation_open(relid, AccessShareLock);
    if (relation == nullptr)
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
                errmsg("relation with OID %u does not exist", relid));
    if (relation->rd_rel->relkind != kind)
        ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
                errmsg("%s is not a %s", shown_name(relid), kind_name));
    if (!object_ownercheck(RelationRelationId, relid, GetUserId()))
        aclcheck_error(ACLCHECK_NOT_OWNER, get_relkind_objtype(kind), shown_name(relid));
    if (relation->rd_createSubid == InvalidSubTransactionId)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("%s was not created in this transaction", shown_name(relid)),
                errhint("Run all the statements of a widening in one transaction."));
    return relation;
}

void require_fillable(Relation view, Relation source)
{
    if (RelationIsPopulated(view) || view->rd_rel->relhasindex ||
        RelationGetNumberOfBlocks(view) != 0)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("materialized view %s has data or an index", shown_name(view->rd_id)));

    bool is_alike = view->rd_att->natts == source->rd_att->natts;
    for (int index = 0; index < source->rd_att->natts; ++index)
        is_alike = is_alike && !TupleDescAttr(source->rd_att, index)->attisdropped;
    if (!is_alike)
        ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
                errmsg("table %s does not have the columns of materialized view %s",
                       shown_name(source->rd_id), shown_name(view->rd_id)));
}

// The rows are frozen, as a refresh leaves them, so that an older snapshot does not find the view
// empty.
int64 copy_rows(Relation source, Relation view)
{
    constexpr int options = TABLE_INSERT_SKIP_FSM | TABLE_INSERT_FROZEN;
    const int width = view->rd_att->natts;
    auto *conversions = static_cast<Conversion *>(palloc(width * sizeof(Conversion)));
    for (int index = 0; index < width; ++index)
        conversions[index].prepare(TupleDescAttr(source->rd_att, index),
                                   TupleDescAttr(view->rd_att, index));

    TupleTableSlot *from = table_slot_create(source, nullptr);
    TupleTableSlot *to = table_slot_create(view, nullptr);
    TableScanDesc scan = table_beginscan_strat(source, GetActiveSnapshot(), 0, nullptr, true, true);
    BulkInsertState bulk = GetBulkInsertState();
    ExprContext *row = CreateStandaloneExprContext();
    int64 count = 0;
    for (; table_scan_getnextslot(scan, ForwardScanDirection, from); ++count) {
        CHECK_FOR_INTERRUPTS();
        ExecClearTuple(to);
        ResetExprContext(row);
        MemoryContext caller = MemoryContextSwitchTo(row->ecxt_per_tuple_memory);
        slot_getallattrs(from);
        for (int index = 0; index < width; ++index) {
            to->tts_isnull[index] = from->tts_isnull[index];
            if (!from->tts_isnull[index])
                to->tts_values[index] = conversions[index].apply(from->tts_values[index]);
        }
        table_tuple_insert(view, ExecStoreVirtualTuple(to), GetCurrentCommandId(true), options,
                           bulk);
        MemoryContextSwitchTo(caller);
    }
    FreeBulkInsertState(bulk);
    table_finish_bulk_insert(view, options);
    table_endscan(scan);
    ExecDropSingleTupleTableSlot(to);
    ExecDropSingleTupleTableSlot(from);
    FreeExprContext(row, true);
    return count;
}

int64 fill_view(Oid view_id, Oid source_id)
{
    Relation view = open_new(view_id, RELKIND_MATVIEW, "materialized view");
    Relation source = open_new(source_id, RELKIND_RELATION, "table");
    require_fillable(view, source);
    SetMatViewPopulatedState(view, true);

    // A conversion runs the checks of a domain.
    const int64 count = as_role(
        view->rd_rel->relowner, [&] { return copy_rows(source, view); }, ForcedRls::applies);
    relation_close(source, NoLock);
    relation_close(view, NoLock);
    return count;
}

} // namespace

SQL_FUNCTION(fill_materialized_view)
{
    PG_RETURN_INT64(fill_view(PG_GETARG_OID(0), PG_GETARG_OID(1)));
}

} // namespace snowflake
