#include "pg/run_sql.h"

extern "C" {
#include "executor/spi.h"
#include "utils/snapmgr.h"
}

namespace snowflake
{
namespace
{

// Returns the argument for disconnect().
int connect()
{
    const int settings_level = NewGUCNestLevel();
    set_config_option("search_path", "pg_catalog, pg_temp", PGC_USERSET, PGC_S_SESSION,
                      GUC_ACTION_SAVE, true, 0, false);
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
    if (SPI_execute_snapshot(SPI_prepare(query, 0, nullptr), nullptr, nullptr, GetLatestSnapshot(),
                             InvalidSnapshot, false, true, 0) != SPI_OK_SELECT)
        elog(ERROR, "could not run: %s", query);

    MemoryContextSwitchTo(caller);
    List *rows = NIL;
    for (uint64 index = 0; index < SPI_processed; ++index)
        rows = lappend(rows, copy_row(SPI_tuptable->vals[index], SPI_tuptable->tupdesc));
    disconnect(settings_level);
    return rows;
}

} // namespace snowflake
