#include "tools/online/files.h"

#include "tools/online/wide_row.h"

namespace snowflake
{
namespace
{

// A file, with what pg_class says about its contents.
struct File {
    RelFileLocator locator;
    FormData_pg_class form;
    Oid stand_in; // the number of the empty file that has taken its place
};

File *file_of(Oid relid)
{
    Relation relation = relation_open(relid, AccessExclusiveLock);
    File *file = new (palloc(sizeof(File))) File{relation->rd_locator, *relation->rd_rel, 0};
    relation_close(relation, NoLock);
    return file;
}

// The file's last owner has given it up, so it is on the list of those to drop at the commit.
void give_file(Oid relid, const File &file)
{
    Relation relation = relation_open(relid, AccessExclusiveLock);
    Assert(relation->rd_rel->reltablespace == file.form.reltablespace);
    RelationDropStorage(relation);
    RelationPreserveStorage(file.locator, true);
    // These would say that the file is new in this transaction, and so needs no WAL.
    relation->rd_createSubid = InvalidSubTransactionId;
    relation->rd_newRelfilelocatorSubid = InvalidSubTransactionId;
    relation->rd_firstRelfilelocatorSubid = InvalidSubTransactionId;
    relation_close(relation, NoLock);

    update_class(relid, [&](FormData_pg_class &form) {
        form.relfilenode = file.form.relfilenode;
        form.relpages = file.form.relpages;
        form.reltuples = file.form.reltuples;
        form.relallvisible = file.form.relallvisible;
        form.relfrozenxid = file.form.relfrozenxid;
        form.relminmxid = file.form.relminmxid;
    });
}

File *set_aside(Relation relation)
{
    File *file = file_of(relation->rd_id);
    RelationSetNewRelfilenumber(relation, relation->rd_rel->relpersistence);
    file->stand_in = relation->rd_rel->relfilenode;
    return file;
}

// An index that ALTER TABLE makes again can keep its file, so this goes by the file.
const File *file_behind(Oid relid, const Emptied &emptied)
{
    const Oid number = file_of(relid)->form.relfilenode;
    foreach_ptr(File, file, emptied.files)
        if (file->stand_in == number)
            return file;
    return nullptr;
}

List *with_indexes(Relation relation)
{
    return lcons_oid(relation->rd_id, RelationGetIndexList(relation));
}

struct KeptVersion {
    HeapTuple row;
    bool is_live;
};

// Every version that some snapshot may see. The plan drops the TOAST table, so nothing stays there.
List *versions_of(Relation relation)
{
    const TransactionId horizon = GetOldestNonRemovableTransactionId(relation);
    List *versions = NIL;
    TableScanDesc scan = table_beginscan_strat(relation, SnapshotAny, 0, nullptr, true, false);
    while (HeapTuple row = heap_getnext(scan, ForwardScanDirection)) {
        const Buffer buffer = reinterpret_cast<HeapScanDesc>(scan)->rs_cbuf;
        LockBuffer(buffer, BUFFER_LOCK_SHARE);
        const HTSV_Result fate = HeapTupleSatisfiesVacuum(row, horizon, buffer);
        LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
        if (fate == HEAPTUPLE_DEAD)
            continue;
        HeapTuple kept = HeapTupleHasExternal(row) ? toast_flatten_tuple(row, relation->rd_att)
                                                   : heap_copytuple(row);
        versions = lappend(versions, new (palloc(sizeof(KeptVersion)))
                                         KeptVersion{kept, fate == HEAPTUPLE_LIVE});
    }
    table_endscan(scan);
    return versions;
}

// As VACUUM FULL does it. With the old horizons, nothing is frozen.
void write_versions(Relation relation, const Emptied &emptied)
{
    WideRow wide(relation->rd_id, emptied.columns, relation, emptied.columns->natts,
                 new_checks_of(relation));
    TupleTableSlot *narrow = MakeSingleTupleTableSlot(emptied.columns, &TTSOpsHeapTuple);
    const FormData_pg_class &form = *relation->rd_rel;
    RewriteState rewrite = begin_heap_rewrite(relation, relation, form.relfrozenxid,
                                              form.relfrozenxid, form.relminmxid);
    foreach_ptr(KeptVersion, version, emptied.versions) {
        CHECK_FOR_INTERRUPTS();
        TupleTableSlot *row = wide.make(ExecStoreHeapTuple(version->row, narrow, false));
        if (version->is_live)
            wide.check();
        rewrite_heap_tuple(rewrite, version->row, ExecCopySlotHeapTuple(row));
    }
    end_heap_rewrite(rewrite);
}

void give_toast(Oid relid, Oid toast, Oid last_owner)
{
    update_class(relid, [&](FormData_pg_class &form) { form.reltoastrelid = toast; });
    if (OidIsValid(toast))
        changeDependencyFor(RelationRelationId, toast, RelationRelationId, last_owner, relid);
    CommandCounterIncrement();
}

// Gives a copy's TOAST table the names and the options that the relation's own had.
void settle_toast(Oid toast, Oid relid, Datum options)
{
    RenameRelationInternal(toast, psprintf("pg_toast_%u", relid), true, false);
    RenameRelationInternal(toast_get_valid_index(toast, AccessExclusiveLock),
                           psprintf("pg_toast_%u_index", relid), true, true);
    CommandCounterIncrement();

    Relation catalog = table_open(RelationRelationId, RowExclusiveLock);
    int column = Anum_pg_class_reloptions;
    bool is_null = options == 0;
    HeapTuple row = heap_modify_tuple_by_cols(SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(toast)),
                                              catalog->rd_att, 1, &column, &options, &is_null);
    reinterpret_cast<Form_pg_class>(GETSTRUCT(row))->relrewrite = InvalidOid;
    CatalogTupleUpdate(catalog, &row->t_self, row);
    table_close(catalog, RowExclusiveLock);
    CommandCounterIncrement();
}

} // namespace

// The TOAST table stays as it is. Nothing reads it without the rows, and a rewrite replaces it.
Emptied *empty_files(Relation relation, bool keeps_rows)
{
    CheckTableNotInUse(relation, "snowflake_widen_online()");
    auto *emptied = new (palloc(sizeof(Emptied)))
        Emptied{with_base_types(relation->rd_att), NIL, keeps_rows ? versions_of(relation) : NIL};
    const List *indexes = RelationGetIndexList(relation);
    emptied->files = lappend(NIL, set_aside(relation));
    foreach_oid(relid, indexes) {
        Relation index = index_open(relid, AccessExclusiveLock);
        emptied->files = lappend(emptied->files, set_aside(index));
        build_empty_index(relation, index);
        index_close(index, NoLock);
    }
    return emptied;
}

bool is_rewritten(Relation relation, const Emptied &emptied)
{
    const List *parts = with_indexes(relation);
    foreach_oid(relid, parts)
        if (file_behind(relid, emptied) == nullptr)
            return true;
    return false;
}

void put_back(Oid relid, const Emptied &emptied)
{
    Relation relation = table_open(relid, NoLock);
    const List *parts = with_indexes(relation);
    table_close(relation, NoLock);
    foreach_oid(part, parts)
        give_file(part, *file_behind(part, emptied));
}

void refill(Oid relid, const Emptied &emptied)
{
    const File &old = *static_cast<File *>(linitial(emptied.files));
    update_class(relid, [&](FormData_pg_class &form) {
        form.relfrozenxid = old.form.relfrozenxid;
        form.relminmxid = old.form.relminmxid;
    });
    Relation relation = table_open(relid, NoLock);
    // If the plan has made only an index again, the old values are still there.
    if (const Oid toast = old.form.reltoastrelid;
        OidIsValid(toast) && toast == relation->rd_rel->reltoastrelid) {
        Relation values = table_open(toast, AccessExclusiveLock);
        empty_files(values, false);
        table_close(values, NoLock);
    }
    as_owner_of(relation, [&] {
        write_versions(relation, emptied);
        return true;
    });
    table_close(relation, NoLock);
    run_command(psprintf("REINDEX TABLE %s", stable_name(relid)));
}

bool fits(const Copy &copy, const Shape &shape)
{
    const Shape &own = *shape_of(copy);
    if (strcmp(own.signature, shape.signature) != 0 ||
        list_length(own.indexes) != list_length(shape.indexes))
        return false;
    for (int place = 0; place < list_length(shape.indexes); ++place) {
        const auto *index = static_cast<IndexShape *>(list_nth(own.indexes, place));
        const auto *wanted = static_cast<IndexShape *>(list_nth(shape.indexes, place));
        if (!get_index_isvalid(index->index) || strcmp(index->signature, wanted->signature) != 0)
            return false;
    }
    return true;
}

// A row names its TOAST table by OID, so that table changes its owner, where the others only hand
// over their files.
void swap_in(Oid relid, const Shape &shape, const Copy &copy)
{
    Assert(fits(copy, shape));
    const File &rows = *file_of(copy.rows);
    List *index_files = NIL;
    const List *indexes = shape_of(copy)->indexes;
    foreach_ptr(IndexShape, index, indexes)
        index_files = lappend(index_files, file_of(index->index));

    const Oid toast = rows.form.reltoastrelid, old_toast = shape.form.reltoastrelid;
    const Datum toast_options = OidIsValid(old_toast) ? options_of(old_toast) : 0;
    give_toast(relid, toast, copy.rows);
    give_toast(copy.rows, old_toast, relid);
    drop_relation(copy.rows);
    if (OidIsValid(toast))
        settle_toast(toast, relid, toast_options);

    give_file(relid, rows);
    for (int place = 0; place < list_length(index_files); ++place)
        give_file(static_cast<IndexShape *>(list_nth(shape.indexes, place))->index,
                  *static_cast<File *>(list_nth(index_files, place)));
}

} // namespace snowflake
