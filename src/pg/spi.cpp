#include "pg/spi.h"

#include "pg/catalog.h"

namespace snowflake
{
namespace
{

// Locks the schema's row, as SELECT FOR SHARE would, and returns the name in it. Returns null if
// another transaction has changed the row meanwhile.
const char *lock_schema_row(Oid schema)
{
    Relation catalog = table_open(NamespaceRelationId, RowShareLock);
    ScanKeyData key;
    ScanKeyInit(&key, Anum_pg_namespace_oid, BTEqualStrategyNumber, F_OIDEQ,
                ObjectIdGetDatum(schema));
    InvalidateCatalogSnapshot();
    SysScanDesc scan = systable_beginscan(catalog, NamespaceOidIndexId, true, nullptr, 1, &key);
    HeapTuple found = systable_getnext(scan);
    if (found == nullptr)
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_SCHEMA),
                errmsg("schema with OID %u does not exist", schema));

    const char *name =
        pstrdup(NameStr(reinterpret_cast<Form_pg_namespace>(GETSTRUCT(found))->nspname));
    HeapTupleData row = *found;
    Buffer buffer = InvalidBuffer;
    TM_FailureData failure;
    const TM_Result result =
        heap_lock_tuple(catalog, &row, GetCurrentCommandId(true), LockTupleShare, LockWaitBlock,
                        false, &buffer, &failure);
    ReleaseBuffer(buffer);
    systable_endscan(scan);
    table_close(catalog, NoLock);
    return result == TM_Ok ? name : nullptr;
}

// A rename is visible a moment before it invalidates the caches that the parser reads.
bool caches_agree(Oid schema, const char *name)
{
    AcceptInvalidationMessages();
    const char *cached = get_namespace_name(schema);
    return cached != nullptr && strcmp(cached, name) == 0 &&
           get_namespace_oid(name, true) == schema;
}

// Keeps the schema from being altered until the transaction ends. On a standby it does nothing.
void hold_schema_name(Oid schema)
{
    if (RecoveryInProgress())
        return;
    CommandCounterIncrement();
    for (;;) {
        CHECK_FOR_INTERRUPTS();
        if (const char *name = lock_schema_row(schema);
            name != nullptr && caches_agree(schema, name))
            return;
    }
}

// Returns the argument for disconnect().
int connect()
{
    const int settings_level = NewGUCNestLevel();
    for (const auto &[name, value] : {std::pair{"search_path", "pg_catalog, pg_temp"},
                                      {"standard_conforming_strings", "on"},
                                      {"quote_all_identifiers", "off"},
                                      {"jit", "off"}})
        set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
    SPI_connect();
    return settings_level;
}

void disconnect(int settings_level)
{
    SPI_finish();
    AtEOXact_GUC(true, settings_level);
}

// Copies a row of the result into the memory of SPI's caller.
NullableDatum *copy_row(HeapTuple tuple, TupleDesc columns)
{
    auto *row = static_cast<NullableDatum *>(SPI_palloc(columns->natts * sizeof(NullableDatum)));
    for (int index = 0; index < columns->natts; ++index) {
        const Form_pg_attribute column = TupleDescAttr(columns, index);
        const Datum value = SPI_getbinval(tuple, columns, index + 1, &row[index].isnull);
        row[index].value =
            row[index].isnull ? 0 : SPI_datumTransfer(value, column->attbyval, column->attlen);
    }
    return row;
}

} // namespace

const char *stable_name(Oid relid)
{
    const Oid schema = get_rel_namespace(relid);
    hold_schema_name(schema);
    return quote_qualified_identifier(get_namespace_name(schema), get_rel_name(relid));
}

const char *shown_name(Oid relid)
{
    const char *schema = get_namespace_name(get_rel_namespace(relid));
    const char *name = get_rel_name(relid);
    return name != nullptr ? quote_qualified_identifier(schema, name) : psprintf("%u", relid);
}

// A role can hold only the names of schemas that it may use.
SQL_FUNCTION(hold_schema_name)
{
    const Oid schema = PG_GETARG_OID(0);
    if (may_use_schema(schema, GetUserId()))
        hold_schema_name(schema);
    PG_RETURN_VOID();
}

void run_command(const char *command)
{
    const int settings_level = connect();
    if (SPI_execute(command, false, 0) < 0)
        elog(ERROR, "could not run: %s", command);
    disconnect(settings_level);
}

List *select_rows(const char *query)
{
    MemoryContext caller = CurrentMemoryContext;
    const int settings_level = connect();
    const bool is_parallel = IsInParallelMode();
    if (SPI_execute_snapshot(SPI_prepare(query, 0, nullptr), nullptr, nullptr,
                             is_parallel ? GetActiveSnapshot() : GetLatestSnapshot(),
                             InvalidSnapshot, is_parallel, true, 0) != SPI_OK_SELECT)
        elog(ERROR, "could not run: %s", query);

    MemoryContextSwitchTo(caller);
    List *rows = NIL;
    for (uint64 index = 0; index < SPI_processed; ++index)
        rows = lappend(rows, copy_row(SPI_tuptable->vals[index], SPI_tuptable->tupdesc));
    disconnect(settings_level);
    return rows;
}

} // namespace snowflake
