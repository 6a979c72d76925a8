#include "stores/adapters/postgresql_table.h"

namespace snowflake
{

// IF NOT EXISTS does not see a table whose creator has yet to commit. Losing that race gives one of
// three errors, depending on the catalog in which the two first meet.
const char *const create_table =
    "DO $$BEGIN"
    " CREATE TABLE public.pg_snowflake_record"
    " (key text COLLATE \"C\" PRIMARY KEY, value text NOT NULL, version bigint NOT NULL);"
    " EXCEPTION WHEN duplicate_table OR duplicate_object OR unique_violation THEN NULL;"
    " END$$";

namespace
{

// A variable's type stays the same when names change, so checked_type says which table is meant.
//
// CREATE INDEX CONCURRENTLY, CREATE STATISTICS and a new child need only SHARE UPDATE EXCLUSIVE.
// That lock makes requests take turns, so it is left out where the owner can act as this login
// anyway.
constexpr const char *lock_table =
    "DECLARE checked_type public.pg_snowflake_record[]; t oid; flaw text;"
    " result refcursor := 'pg_snowflake'; BEGIN"
    " LOCK ONLY public.pg_snowflake_record IN ROW EXCLUSIVE MODE;"
    " SELECT e.typrelid INTO STRICT t FROM pg_type a JOIN pg_type e ON e.oid = a.typelem"
    " WHERE a.oid = pg_typeof(checked_type);"
    " IF NOT (SELECT pg_has_role(relowner, session_user, 'MEMBER') FROM pg_class WHERE oid = t) "
    "THEN"
    " LOCK ONLY public.pg_snowflake_record IN SHARE UPDATE EXCLUSIVE MODE;"
    " IF NOT EXISTS (SELECT FROM pg_lock_status() WHERE pid = pg_backend_pid() AND relation = t"
    " AND mode = 'ShareUpdateExclusiveLock') THEN flaw := 'has just been replaced'; END IF;"
    " END IF;";

// Types with an OID below 10000 are built in, and none of them is a domain.
constexpr const char *check_table =
    " SELECT CASE"
    " WHEN relkind <> 'r' THEN 'is not an ordinary table'"
    " WHEN relrowsecurity THEN 'has row security'"
    " WHEN EXISTS (SELECT FROM pg_inherits WHERE inhrelid = t OR inhparent = t)"
    " THEN 'has a parent or a child'"
    " WHEN EXISTS (SELECT FROM pg_trigger WHERE tgrelid = t) THEN 'has a trigger or a foreign key'"
    " WHEN EXISTS (SELECT FROM pg_rewrite WHERE ev_class = t) THEN 'has a rule'"
    " WHEN EXISTS (SELECT FROM pg_attrdef WHERE adrelid = t)"
    " THEN 'has a default or a generated column'"
    " WHEN EXISTS (SELECT FROM pg_attribute WHERE attrelid = t AND atttypid >= 10000)"
    " THEN 'has a column whose type is not built in'"
    " WHEN relchecks > 0 THEN 'has a check constraint'"
    " WHEN EXISTS (SELECT FROM pg_index WHERE indrelid = t"
    " AND (indexprs IS NOT NULL OR indpred IS NOT NULL)) THEN 'has an index with an expression'"
    " WHEN EXISTS (SELECT FROM pg_statistic_ext WHERE stxrelid = t) THEN 'has extended statistics'"
    " ELSE flaw END INTO STRICT flaw FROM pg_class WHERE oid = t;"
    " IF flaw IS NOT NULL THEN"
    " RAISE wrong_object_type USING MESSAGE = 'public.pg_snowflake_record ' || flaw; END IF;";

} // namespace

// A DO block returns no rows, but a cursor that it opens lasts until the commit.
std::string on_plain_table(const PostgresClient &client, const std::string &statement)
{
    return "DO " +
           client.literal(std::string(lock_table) + check_table + " OPEN result FOR " + statement +
                          "; END") +
           "; FETCH ALL FROM pg_snowflake; ";
}

std::string select_records(const PostgresClient &client, std::initializer_list<std::string> keys)
{
    std::string list;
    for (const std::string &key : keys)
        list.append(list.empty() ? "" : ", ").append(typed_literal(client, key));
    return "SELECT key, value, version, xmin FROM public.pg_snowflake_record r WHERE " +
           std::string(is_checked_table) + " AND key IN (" + list + ")";
}

std::optional<TableRow> find_row(const Rows &records, std::string_view key)
{
    enum Column { key_column, value_column, version_column, xmin_column };
    for (int row = 0; row < records.count(); ++row) {
        if (records.text(key_column, row) == key)
            return TableRow{{records.text(value_column, row), records.text(version_column, row)},
                            std::stoll(records.text(xmin_column, row))};
    }
    return std::nullopt;
}

} // namespace snowflake
