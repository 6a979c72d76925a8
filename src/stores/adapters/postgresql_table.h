// The table of records in a PostgreSQL store, and how a request uses it without running any code of
// its owner's. src/stores/README.md has the argument.
#pragma once

#include "stores/adapters/postgresql_client.h"

namespace snowflake
{

extern const char *const create_table;

// The statements that check the table and then run `statement`, which must return rows. They fail
// with wrong_object_type, as LOCK does for a foreign table, unless the table is plain.
//
// Wherever `statement` names the table, it calls it "r" and has is_checked_table among its
// expressions. Its literals come from typed_literal().
std::string on_plain_table(const PostgresClient &client, const std::string &statement);

constexpr std::string_view wrong_object_type = "42809";

// True, and an error of parse analysis if the table's name has passed to another relation.
constexpr const char *is_checked_table = "array_eq(ARRAY[r.*], checked_type) IS NULL";

// A literal of unknown type would go to the input function of its column during parse analysis.
inline std::string typed_literal(const PostgresClient &client, const std::string &text,
                                 const char *type = "text")
{
    return client.literal(text) + "::" + type;
}

struct TableRow {
    Record record;
    int64_t xmin;
};

// The statement for the rows that have these keys, and one row of its result.
std::string select_records(const PostgresClient &client, std::initializer_list<std::string> keys);
std::optional<TableRow> find_row(const Rows &records, std::string_view key);

} // namespace snowflake
