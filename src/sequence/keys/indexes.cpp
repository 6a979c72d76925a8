#include "sequence/keys/indexes.h"

namespace snowflake
{
namespace
{

bool is_ordered_by(Relation index, AttrNumber column)
{
    return index->rd_rel->relam == BTREE_AM_OID && index->rd_index->indisvalid &&
           index->rd_index->indkey.values[0] == column &&
           index->rd_opfamily[0] == INTEGER_BTREE_FAM_OID &&
           heap_attisnull(index->rd_indextuple, Anum_pg_index_indpred, nullptr);
}

std::optional<int64> last_key(Relation table, Relation index, Snapshot snapshot, int64 at_most,
                              int64 most_entries)
{
    const Oid type = index->rd_opcintype[0];
    const RegProcedure is_at_most = type == INT2OID   ? F_INT28LE
                                    : type == INT4OID ? F_INT48LE
                                                      : F_INT8LE;
    ScanKeyData bound;
    ScanKeyEntryInitialize(&bound, 0, 1, BTLessEqualStrategyNumber, INT8OID, InvalidOid, is_at_most,
                           Int64GetDatum(at_most));
    const ScanDirection direction = (index->rd_indoption[0] & INDOPTION_DESC) != 0
                                        ? ForwardScanDirection
                                        : BackwardScanDirection;
    TupleTableSlot *row = table_slot_create(table, nullptr);
    IndexScanDesc scan = begin_index_scan(table, index, snapshot, 1);
    index_rescan(scan, &bound, 1, nullptr, 0);

    std::optional<int64> key;
    while (!key && most_entries-- > 0 && index_getnext_tid(scan, direction) != nullptr) {
        CHECK_FOR_INTERRUPTS();
        if (!index_fetch_heap(scan, row))
            continue;
        bool is_null = false;
        const Datum value = slot_getattr(row, index->rd_index->indkey.values[0], &is_null);
        key = type == INT2OID   ? DatumGetInt16(value)
              : type == INT4OID ? DatumGetInt32(value)
                                : DatumGetInt64(value);
    }
    index_endscan(scan);
    ExecDropSingleTupleTableSlot(row);
    return key;
}

// The tables below do not count. The snapshot is taken after the lock, which may have waited for a
// rewrite.
IndexEnd read_own_rows(Relation table, const char *column, int64 at_most)
{
    if (table->rd_rel->relkind == RELKIND_PARTITIONED_TABLE)
        return {true, std::nullopt};
    const AttrNumber number = get_attnum(RelationGetRelid(table), column);
    if (table->rd_rel->relam != HEAP_TABLE_AM_OID || number == InvalidAttrNumber)
        return {};
    Snapshot snapshot =
        RegisterSnapshot(IsInParallelMode() ? GetActiveSnapshot() : GetLatestSnapshot());
    const IndexEnd end = read_index_end(table, number, snapshot, at_most);
    UnregisterSnapshot(snapshot);
    return end;
}

} // namespace

Relation open_if_free(Oid relid)
{
    if (!ConditionalLockRelationOid(relid, AccessShareLock))
        return nullptr;
    Relation relation = try_relation_open(relid, AccessShareLock);
    UnlockRelationOid(relid, AccessShareLock);
    if (relation != nullptr && !RelationIsPermanent(relation) &&
        (RecoveryInProgress() || RelationUsesLocalBuffers(relation))) {
        relation_close(relation, AccessShareLock);
        return nullptr;
    }
    return relation;
}

IndexEnd read_index_end(Relation table, AttrNumber column, Snapshot snapshot, int64 at_most,
                        int64 most_entries)
{
    IndexEnd end;
    foreach_oid(id, RelationGetIndexList(table)) {
        if (Relation index = end.is_read ? nullptr : open_if_free(id)) {
            if (is_ordered_by(index, column))
                end = {true, last_key(table, index, snapshot, at_most, most_entries)};
            relation_close(index, AccessShareLock);
        }
    }
    return end;
}

IndexEnd read_index_ends(Oid table, const char *column, int64 at_most, LOCKMODE lock)
{
    IndexEnd all{true, std::nullopt};
    List *tables = lappend_oid(NIL, table);
    for (int index = 0; all.is_read && index < list_length(tables); ++index) {
        CHECK_FOR_INTERRUPTS();
        const Oid relid = list_nth_oid(tables, index);
        if (lock != NoLock)
            LockRelationOid(relid, lock);
        Relation relation = open_if_free(relid);
        if (relation == nullptr)
            return {};
        const IndexEnd end = read_own_rows(relation, column, at_most);
        all = {end.is_read, std::max(all.key, end.key)};
        tables = list_concat(tables, find_inheritance_children(relid, NoLock));
        relation_close(relation, AccessShareLock);
    }
    return all;
}

} // namespace snowflake
