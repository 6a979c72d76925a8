#include "sequence/key_columns.h"

#include "pg/spi.h"

namespace snowflake
{
namespace
{

struct KeyColumn {
    Oid table;
    AttrNumber number;
    bool has_same_owner;
};

// Calls visit(column) for each key column, in the order of the tables' OIDs.
template <typename Visit>
void for_each_key_column(Oid sequence, Visit visit)
{
    const List *rows = select_rows(psprintf(R"(
        SELECT c.oid, a.attnum, c.relowner = s.relowner, a.atttypid
        FROM pg_class s
        CROSS JOIN LATERAL (
            SELECT refobjid, refobjsubid FROM pg_depend
            WHERE classid = 'pg_class'::regclass AND objid = s.oid AND refclassid = classid
            UNION
            SELECT adrelid, adnum FROM pg_attrdef JOIN pg_depend ON objid = pg_attrdef.oid
            WHERE classid = 'pg_attrdef'::regclass
                AND refclassid = 'pg_class'::regclass AND refobjid = s.oid
            UNION
            SELECT attrelid, attnum FROM pg_depend domain
            JOIN pg_depend used ON used.refclassid = domain.classid AND used.refobjid = domain.objid
            JOIN pg_attribute ON used.classid = 'pg_class'::regclass AND attrelid = used.objid
                AND attnum = used.objsubid AND NOT atthasdef AND attidentity = ''
            WHERE domain.classid = 'pg_type'::regclass
                AND domain.refclassid = 'pg_class'::regclass AND domain.refobjid = s.oid
        ) AS users (relid, attnum)
        JOIN pg_attribute a ON a.attrelid = users.relid AND a.attnum = users.attnum
        JOIN pg_class c ON c.oid = a.attrelid
        WHERE s.oid = '%u' AND s.relkind = 'S' AND c.relkind IN ('r', 'p')
            AND c.relpersistence <> 't'
        ORDER BY c.oid, a.attnum)",
                                            sequence));
    for (int index = 0; index < list_length(rows); ++index) {
        const NullableDatum *row = row_at(rows, index);
        const Oid type = getBaseType(DatumGetObjectId(row[3].value));
        if (type == INT2OID || type == INT4OID || type == INT8OID || type == NUMERICOID)
            visit(KeyColumn{DatumGetObjectId(row[0].value), DatumGetInt16(row[1].value),
                            DatumGetBool(row[2].value)});
    }
}

std::optional<int64> highest_in(const KeyColumn &column)
{
    LockRelationOid(column.table, AccessShareLock);
    if (!OidIsValid(get_atttype(column.table, column.number))) // dropped while we waited
        return std::nullopt;

    const char *name = get_attname(column.table, column.number, false);
    // A numeric column can hold values that no sequence could give again.
    const List *rows = select_rows(psprintf(R"(
        SELECT max(key)::bigint FROM (SELECT %s FROM %s) keys (key)
        WHERE key BETWEEN -9223372036854775808 AND 9223372036854775807 HAVING max(key) IS NOT NULL)",
                                            quote_identifier(name), stable_name(column.table)));
    return rows == NIL ? std::nullopt : std::optional{DatumGetInt64(row_at(rows, 0)[0].value)};
}

void warn_not_read(const KeyColumn &column, Oid sequence, const char *next_step)
{
    if (const char *name = get_attname(column.table, column.number, true))
        ereport(WARNING,
                errmsg("column %s of table %s was not read", quote_identifier(name),
                       shown_name(column.table)),
                errdetail("It uses sequence %s, but has another owner.", shown_name(sequence)),
                errhint("If it holds values that the sequence did not give, call setval() with the "
                        "highest%s.",
                        next_step));
}

} // namespace

List *key_tables(Oid sequence)
{
    List *tables = NIL;
    for_each_key_column(sequence, [&](const KeyColumn &column) {
        if (column.has_same_owner)
            tables = lappend_oid(tables, column.table);
    });
    return tables;
}

std::optional<int64> highest_key(Oid sequence, const char *next_step)
{
    std::optional<int64> highest;
    for_each_key_column(sequence, [&](const KeyColumn &column) {
        if (column.has_same_owner)
            highest = std::max(highest, highest_in(column));
        else
            warn_not_read(column, sequence, next_step);
    });
    return highest;
}

} // namespace snowflake
