#include "tools/online/copy.h"

#include "pg/catalog.h"

namespace snowflake
{
namespace
{

constexpr std::array phase_names{"copying", "indexing", "catching up", "waiting", "swapping"};

const char *hidden_name(const char *kind, Oid source)
{
    return psprintf("snowflake_%s_%u", kind, source);
}

Oid find_hidden(const char *kind, Oid source)
{
    return get_relname_relid(hidden_name(kind, source), PG_TOAST_NAMESPACE);
}

ObjectAddress address_of(Oid catalog, Oid object)
{
    return {catalog, object, 0};
}

// Always an automatic dependency: through an internal one, dropping ours could drop the table.
void drop_with(ObjectAddress dependent, Oid relid)
{
    const ObjectAddress relation = address_of(RelationRelationId, relid);
    recordDependencyOn(&dependent, &relation, DEPENDENCY_AUTO);
}

// No publication has a materialized view or an unlogged table. Logical decoding skips a relation
// that is marked as the rewrite of another.
Oid create_hidden(const char *kind, Oid source, const Shape &shape, TupleDesc columns,
                  Datum options)
{
    const FormData_pg_class &form = shape.form;
    const Oid relid = heap_create_with_catalog(
        hidden_name(kind, source), PG_TOAST_NAMESPACE, form.reltablespace, InvalidOid, InvalidOid,
        InvalidOid, form.relowner, form.relam, columns, NIL,
        form.relpersistence == RELPERSISTENCE_PERMANENT ? RELKIND_MATVIEW : RELKIND_RELATION,
        form.relpersistence, false, false, ONCOMMIT_NOOP, options, false, true, true, source,
        nullptr);
    CommandCounterIncrement();

    // A member of pg_read_all_data may use any schema.
    update_class(relid, [](FormData_pg_class &hidden) {
        hidden.relispopulated = false;
        hidden.relrowsecurity = true;
    });
    return relid;
}

// The columns of the map and of the log are never compressed, nor stored out of line.
TupleDesc plain_columns(std::initializer_list<std::pair<const char *, Oid>> columns)
{
    TupleDesc result = CreateTemplateTupleDesc(static_cast<int>(columns.size()));
    AttrNumber number = 0;
    for (const auto &[name, type] : columns) {
        TupleDescInitEntry(result, ++number, name, type, -1, 0);
        TupleDescAttr(result, number - 1)->attstorage = TYPSTORAGE_PLAIN;
    }
    return finished_descriptor(result);
}

Oid create_rows(Oid source, const Shape &shape)
{
    const int width = shape.columns->natts;
    TupleDesc columns = CreateTemplateTupleDesc(width);
    for (AttrNumber number = 1; number <= width; ++number) {
        const FormData_pg_attribute *model = TupleDescAttr(shape.columns, number - 1);
        TupleDescInitEntry(columns, number, NameStr(model->attname),
                           model->attisdropped ? INT4OID : model->atttypid, model->atttypmod, 0);
        if (model->attisdropped)
            continue;
        Form_pg_attribute column = TupleDescAttr(columns, number - 1);
        column->attcollation = model->attcollation;
        column->attstorage = model->attstorage;
        column->attcompression = model->attcompression;
        column->attnotnull = model->attnotnull && shape.formulas[number - 1] != nullptr;
    }
    const Oid relid =
        create_hidden("copy", source, shape, finished_descriptor(columns), shape.options);

    Relation rows = table_open(relid, NoLock);
    for (AttrNumber number = 1; number <= width; ++number) {
        if (TupleDescAttr(shape.columns, number - 1)->attisdropped)
            RemoveAttributeById(relid, number);
        else if (shape.formulas[number - 1] != nullptr)
            store_default(rows, number, shape.formulas[number - 1]);
    }
    table_close(rows, NoLock);
    CommandCounterIncrement();
    NewHeapCreateToastTable(relid, 0, AccessExclusiveLock, source);
    return relid;
}

Oid add_index(Oid relid, const IndexShape &shape, uint16 flags)
{
    List *columns = NIL;
    for (int place = 1; place <= shape.info->ii_NumIndexAttrs; ++place)
        columns = lappend(columns, psprintf("column%d", place));
    Relation table = table_open(relid, ShareUpdateExclusiveLock);
    const char *name = ChooseRelationName(RelationGetRelationName(table), nullptr, "index",
                                          PG_TOAST_NAMESPACE, false);
    IndexShape own = shape; // older releases take no constant arrays
    const Oid index = create_plain_index(
        table, name, own.info, columns, own.tablespace, own.collations.data(), own.classes.data(),
        own.class_options.data(), own.orders.data(), own.options, flags);
    table_close(table, NoLock);
    return index;
}

Oid create_map(Oid source, const Shape &shape)
{
    const Oid map = create_hidden("map", source, shape,
                                  plain_columns({{"place", INT8OID}, {"entries", BYTEAOID}}), 0);
    IndexShape by_place{};
    by_place.info = makeNode(IndexInfo);
    by_place.info->ii_Am = BTREE_AM_OID;
    by_place.info->ii_NumIndexAttrs = by_place.info->ii_NumIndexKeyAttrs = 1;
    by_place.info->ii_IndexAttrNumbers[0] = 1;
    by_place.info->ii_Context = CurrentMemoryContext;
    by_place.tablespace = shape.form.reltablespace;
    by_place.classes[0] = INT8_BTREE_OPS_OID;
    add_index(map, by_place, 0);
    return map;
}

// The log is emptied as a whole, for which a vacuum would only be in the way.
Oid create_log(Oid source, const Shape &shape)
{
    Datum option = CStringGetTextDatum("autovacuum_enabled=false");
    return create_hidden(
        "log", source, shape, plain_columns({{"change", BYTEAOID}}),
        PointerGetDatum(construct_array(&option, 1, TEXTOID, -1, false, TYPALIGN_INT)));
}

Oid trigger_function()
{
    return find_function(get_namespace_oid("snowflake_internal", false), "follow_change", {});
}

// As an internal trigger, it is in no dump, and DISABLE TRIGGER USER leaves it alone.
void create_trigger(const Copy &copy)
{
    CreateTrigStmt *statement = makeNode(CreateTrigStmt);
    statement->trigname = pstrdup("snowflake_widen");
    statement->row = true;
    statement->timing = TRIGGER_TYPE_AFTER;
    statement->events = TRIGGER_TYPE_INSERT | TRIGGER_TYPE_UPDATE | TRIGGER_TYPE_DELETE;
    drop_with(CreateTriggerFiringOn(statement, nullptr, copy.source, InvalidOid, InvalidOid,
                                    InvalidOid, trigger_function(), InvalidOid, nullptr, true,
                                    false, TRIGGER_FIRES_ALWAYS),
              copy.rows);
}

// A catalog row gets a new xmin with each change, even one that is undone later.
TransactionId version_of_row(Oid catalog_id, AttrNumber oid_column, Oid object)
{
    Relation catalog = table_open(catalog_id, AccessShareLock);
    ScanKeyData key;
    ScanKeyInit(&key, oid_column, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(object));
    SysScanDesc scan =
        systable_beginscan(catalog, get_object_oid_index(catalog_id), true, nullptr, 1, &key);
    HeapTuple row = systable_getnext(scan);
    const TransactionId version =
        row != nullptr ? HeapTupleHeaderGetRawXmin(row->t_data) : InvalidTransactionId;
    systable_endscan(scan);
    table_close(catalog, AccessShareLock);
    return version;
}

// What shows that a change may have gone unseen: the trigger was disabled, or the materialized
// view was refreshed. Even a concurrent refresh updates the view's row in pg_class.
TransactionId witness_of(Relation source)
{
    if (source->rd_rel->relkind == RELKIND_MATVIEW)
        return version_of_row(RelationRelationId, Anum_pg_class_oid, source->rd_id);
    const Oid function = trigger_function();
    const TriggerDesc *triggers = source->trigdesc;
    for (int index = 0; triggers != nullptr && index < triggers->numtriggers; ++index)
        if (const Trigger &trigger = triggers->triggers[index];
            trigger.tgisinternal && trigger.tgfoid == function)
            return version_of_row(TriggerRelationId, Anum_pg_trigger_oid, trigger.tgoid);
    return InvalidTransactionId;
}

uint64 hashed(uint64 hash, std::initializer_list<uint32> values)
{
    return hash_bytes_extended(reinterpret_cast<const unsigned char *>(values.begin()),
                               static_cast<int>(values.size() * sizeof(uint32)), hash);
}

// The lock on the copy keeps VACUUM FULL from moving its rows until the transaction ends.
uint64 files_of(const Copy &copy, Relation source)
{
    Relation rows = table_open(copy.rows, AccessShareLock);
    const Oid rows_file = rows->rd_rel->relfilenode;
    table_close(rows, NoLock);
    return hashed(0, {source->rd_rel->reltablespace, source->rd_rel->relfilenode, rows_file,
                      witness_of(source)});
}

// online.sql reads it as JSON.
const char *state_text(const CopyState &state)
{
    return psprintf(R"({"phase": "%s", "next_block": %u, "end_block": %u, )"
                    R"("rows_done": %lld, "rows_total": %lld, "files": %llu, "form": %llu})",
                    phase_name(state.phase), state.next_block, state.end_block, state.rows_done,
                    state.rows_total, state.files, state.form);
}

// Any other text gives a state that matches no source, so the copy is made again.
CopyState parse_state(const char *text)
{
    CopyState state{};
    std::array<char, 16> phase{};
    if (text == nullptr ||
        sscanf(text,
               R"({"phase": "%15[^"]", "next_block": %u, "end_block": %u, )"
               R"("rows_done": %lld, "rows_total": %lld, "files": %llu, "form": %llu})",
               phase.data(), &state.next_block, &state.end_block, &state.rows_done,
               &state.rows_total, &state.files, &state.form) != 7)
        return {};
    for (size_t index = 0; index < phase_names.size(); ++index)
        if (strcmp(phase.data(), phase_names[index]) == 0)
            state.phase = static_cast<Phase>(index);
    return state;
}

std::optional<Copy> copy_with_state_on(Oid Copy::*part, Oid source)
{
    Copy copy{
        source, find_hidden("copy", source), find_hidden("map", source), find_log(source), {}};
    if (!OidIsValid(copy.rows))
        return std::nullopt;
    copy.state = parse_state(GetComment(copy.*part, RelationRelationId, 0));
    return copy;
}

} // namespace

const char *phase_name(Phase phase)
{
    return phase_names[static_cast<size_t>(phase)];
}

Oid find_log(Oid source)
{
    return find_hidden("log", source);
}

std::optional<Copy> find_copy(Oid source)
{
    return copy_with_state_on(&Copy::rows, source);
}

std::optional<Copy> find_copy_to_follow(Oid source)
{
    return copy_with_state_on(&Copy::map, source);
}

void store_state(const Copy &copy)
{
    const char *text = state_text(copy.state);
    CreateComments(copy.rows, RelationRelationId, 0, text);
    if (copy.is_written_through())
        CreateComments(copy.map, RelationRelationId, 0, text);
    CommandCounterIncrement();
}

void store_call(const Copy &copy, const char *tables)
{
    CreateComments(copy.log, RelationRelationId, 0, tables);
}

Copy create_copy(Relation source, const Shape &shape)
{
    const Oid relid = source->rd_id;
    Copy copy{
        relid, create_rows(relid, shape), create_map(relid, shape), create_log(relid, shape), {}};
    const ObjectAddress rows = address_of(RelationRelationId, copy.rows);
    const ObjectAddress extension = address_of(ExtensionRelationId, own_extension());
    recordDependencyOn(&rows, &extension, DEPENDENCY_AUTO_EXTENSION);
    drop_with(rows, relid);
    drop_with(address_of(RelationRelationId, copy.map), copy.rows);
    drop_with(address_of(RelationRelationId, copy.log), copy.rows);
    if (source->rd_rel->relkind == RELKIND_RELATION)
        create_trigger(copy);
    CommandCounterIncrement();

    copy.state.end_block = RelationGetNumberOfBlocks(source);
    copy.state.rows_total = estimated_rows(source);
    copy.state.files = files_of(copy, source);
    copy.state.form = form_of(source);
    store_state(copy);
    return copy;
}

int64 estimated_rows(Relation relation)
{
    BlockNumber pages = 0;
    double rows = 0, all_visible = 0;
    estimate_rel_size(relation, nullptr, &pages, &rows, &all_visible);
    // The planner takes a table that was never vacuumed to have at least ten pages.
    return pages == 0 ? 0 : std::llround(rows / pages * RelationGetNumberOfBlocks(relation));
}

void drop_relation(Oid relid)
{
    const ObjectAddress relation = address_of(RelationRelationId, relid);
    performDeletion(&relation, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
    CommandCounterIncrement();
}

void detach_copy(const Copy &copy)
{
    deleteDependencyRecordsForSpecific(RelationRelationId, copy.rows, DEPENDENCY_AUTO,
                                       RelationRelationId, copy.source);
    CommandCounterIncrement();
}

void attach_copy(const Copy &copy)
{
    detach_copy(copy);
    drop_with(address_of(RelationRelationId, copy.rows), copy.source);
}

bool is_intact(const Copy &copy, Relation source)
{
    return copy.state.files == files_of(copy, source);
}

uint64 form_of(Relation source)
{
    uint64 hash = hashed(0, {source->rd_rel->relowner});
    for (int index = 0; index < source->rd_att->natts; ++index) {
        const FormData_pg_attribute *column = TupleDescAttr(source->rd_att, index);
        hash = hashed(hash, {column->atttypid, static_cast<uint32>(column->atttypmod),
                             column->attnotnull, static_cast<uint32>(column->attgenerated)});
    }
    const List *indexes = RelationGetIndexList(source);
    foreach_oid(index, indexes)
        hash = hashed(hash, {index});
    return hash;
}

Shape *shape_of(const Copy &copy)
{
    Relation rows = table_open(copy.rows, AccessShareLock);
    Shape *shape = shape_of(rows, 0);
    table_close(rows, NoLock);
    return shape;
}

Oid create_index(Oid relid, const IndexShape &shape)
{
    return add_index(relid, shape, INDEX_CREATE_SKIP_BUILD | INDEX_CREATE_CONCURRENT);
}

} // namespace snowflake
