// TimescaleDB's catalogs are read without SQL, since a draw may be asking.

#include "sequence/keys/chunks.h"

#include "pg/spi.h"
#include "sequence/keys/catalogs.h"

namespace snowflake
{
namespace
{

Oid catalog_table(const char *name)
{
    return table_of_extension("timescaledb", "_timescaledb_catalog", name);
}

struct Condition {
    const char *column;
    RegProcedure is_equal;
    Datum value;
};

Condition has_name(const char *column, const char *name)
{
    return {column, F_NAMEEQ, DirectFunctionCall1(namein, CStringGetDatum(name))};
}

// A column of the one row that has these values in the unique `index`. It is returned as it is
// stored, so it can be read only if it is passed by value.
std::optional<Datum> look_up(const char *name, const char *index, const char *wanted,
                             std::array<Condition, 2> conditions)
{
    const Oid relid = catalog_table(name);
    if (!OidIsValid(relid))
        return std::nullopt;
    Relation catalog = table_open(relid, AccessShareLock);
    const auto number_of = [&](const char *column) {
        const AttrNumber number = get_attnum(relid, column);
        if (number == InvalidAttrNumber)
            ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                    errmsg("pg_snowflake cannot read the catalog of this release of TimescaleDB"),
                    errdetail("Table %s has no column %s.", shown_name(relid), column),
                    errhint("Install a newer release of pg_snowflake."));
        return number;
    };

    std::array<ScanKeyData, 2> keys;
    for (size_t place = 0; place < keys.size(); ++place)
        ScanKeyInit(&keys[place], number_of(conditions[place].column), BTEqualStrategyNumber,
                    conditions[place].is_equal, conditions[place].value);
    const Oid index_id = get_relname_relid(index, RelationGetNamespace(catalog));
    SysScanDesc scan =
        systable_beginscan(catalog, index_id, OidIsValid(index_id), nullptr, 2, keys.data());
    HeapTuple row = systable_getnext(scan);
    bool is_null = row == nullptr;
    const Datum value =
        is_null ? 0 : heap_getattr(row, number_of(wanted), RelationGetDescr(catalog), &is_null);
    systable_endscan(scan);
    table_close(catalog, AccessShareLock);
    return is_null ? std::nullopt : std::optional{value};
}

std::optional<Datum> hypertable_id(Oid table)
{
    const char *name = get_rel_name(table);
    const char *schema = get_namespace_name(get_rel_namespace(table));
    if (name == nullptr || schema == nullptr)
        return std::nullopt;
    return look_up("hypertable", "hypertable_table_name_schema_name_key", "id",
                   {has_name("table_name", name), has_name("schema_name", schema)});
}

bool has_timescaledb()
{
    return OidIsValid(catalog_table("hypertable"));
}

} // namespace

bool is_hypertable(Oid table)
{
    return has_timescaledb() && hypertable_id(table).has_value();
}

bool is_chunk(Oid table)
{
    if (likely(!has_timescaledb()))
        return false;
    bool found = get_rel_namespace(table) == get_namespace_oid("_timescaledb_internal", true);
    if (!found) // a hypertable may keep its chunks in any schema
        for_each_row(InheritsRelationId, InheritsRelidSeqnoIndexId, Anum_pg_inherits_inhrelid,
                     table, [&](HeapTuple row, TupleDesc) {
                         found |= is_hypertable(
                             reinterpret_cast<Form_pg_inherits>(GETSTRUCT(row))->inhparent);
                     });
    return found;
}

const char *remedy_for_short_chunks(Oid table, const char *column, int64 last_id)
{
    const std::optional<Datum> id = has_timescaledb() ? hypertable_id(table) : std::nullopt;
    if (!id)
        return nullptr;
    const auto of_dimension = [&](const char *wanted) {
        return look_up(
            "dimension", "dimension_hypertable_id_column_name_key", wanted,
            {Condition{"hypertable_id", F_INT4EQ, *id}, has_name("column_name", column)});
    };
    const std::optional<Datum> length = of_dimension("interval_length");
    if (!length || of_dimension("partitioning_func") ||
        DatumGetInt64(*length) >= last_id / 100'000'000)
        return nullptr;
    return psprintf("Its chunks hold " INT64_FORMAT " keys each. Call set_chunk_time_interval() "
                    "with the difference between two values of snowflake_min_id(), such as those "
                    "of today and tomorrow.",
                    DatumGetInt64(*length));
}

SQL_FUNCTION(is_hypertable)
{
    PG_RETURN_BOOL(is_hypertable(PG_GETARG_OID(0)));
}

SQL_FUNCTION(is_chunk)
{
    PG_RETURN_BOOL(is_chunk(PG_GETARG_OID(0)));
}

SQL_FUNCTION(remedy_for_short_chunks)
{
    const char *remedy =
        remedy_for_short_chunks(PG_GETARG_OID(0), NameStr(*PG_GETARG_NAME(1)), PG_GETARG_INT64(2));
    if (remedy == nullptr)
        PG_RETURN_NULL();
    return CStringGetTextDatum(remedy);
}

} // namespace snowflake
