#include "bind/new_columns.h"

#include "bind/blockers.h"
#include "core/text.h"
#include "pg/spi.h"
#include "sequence/key_columns.h"
#include "sequence/key_values.h"
#include "sequence/label.h"

namespace snowflake
{
namespace
{

// For last_order_id these are last_order, order, Order, orders and so on.
List *table_names_in(std::string_view column)
{
    for (const std::string_view ending : {"s", "id", "_"}) {
        const size_t rest = column.size() - std::min(column.size(), ending.size());
        if (equals_ignoring_case(column.substr(rest), ending))
            column.remove_suffix(ending.size());
    }

    List *names = NIL;
    for (size_t start = 0; start < column.size(); ++start) {
        if (start > 0 && column[start - 1] != '_' &&
            pg_ascii_tolower(column[start]) == column[start])
            continue;
        for (const auto first :
             {pg_ascii_tolower(column[start]), pg_ascii_toupper(column[start])}) {
            const int length = static_cast<int>(column.size() - start) - 1;
            const char *rest = column.data() + start + 1;
            for (const char *plural : {"", "s", "es"})
                names = lappend(names, psprintf("%c%.*s%s", first, length, rest, plural));
            if (length > 0 && column.back() == 'y')
                names = lappend(names, psprintf("%c%.*sies", first, length - 1, rest));
        }
    }
    return names;
}

// To compare a name with every key's would make each statement as slow as the schema is large. So
// this looks only at the tables that the name suggests.
List *sequences_suggested_by(const char *column, Oid schema)
{
    List *sequences = NIL;
    foreach_ptr(const char, name, table_names_in(column)) {
        for (const Oid table : {get_relname_relid(name, schema), RelnameGetRelid(name)}) {
            Oid constraint = InvalidOid;
            const Bitmapset *key =
                OidIsValid(table) ? get_primary_key_attnos(table, true, &constraint) : nullptr;
            for (int member = -1; (member = bms_next_member(key, member)) >= 0;) {
                const auto number =
                    static_cast<AttrNumber>(member + FirstLowInvalidHeapAttributeNumber);
                sequences = list_concat_unique_oid(sequences, column_sequences(table, number));
            }
        }
    }
    return sequences;
}

void warn_of_lookalike(Oid table, const char *column)
{
    HeapTuple row = SearchSysCacheCopyAttName(table, column);
    if (row == nullptr)
        return;
    const auto *form = reinterpret_cast<Form_pg_attribute>(GETSTRUCT(row));
    const Oid element = get_base_element_type(form->atttypid);
    const Real limit = type_limit(OidIsValid(element) ? element : form->atttypid, form->atttypmod);
    if (limit >= static_cast<Real>(INT64_MAX))
        return;

    foreach_oid(sequence, sequences_suggested_by(column, get_rel_namespace(table))) {
        const Binding binding = binding_of(sequence);
        if (binding.kind != Binding::snowflake || !can_guess() ||
            limit >= static_cast<Real>(binding.layout.max_id()))
            continue;
        foreach_ptr(NullableDatum, guess,
                    select_rows(psprintf(R"(
                SELECT (guess).problem FROM snowflake_internal.lookalike_columns(
                    snowflake_internal.key_holders('{%u}', '{%lld}'), '{}')
                WHERE tbl::oid = %u AND col = %s)",
                                         sequence, static_cast<long long>(binding.layout.max_id()),
                                         table, quote_literal_cstr(column))))
            ereport(
                WARNING, errmsg("Snowflake IDs of sequence %s may not fit", shown_name(sequence)),
                errdetail("%s If it does, make it bigint.", TextDatumGetCString(guess[0].value)));
    }
}

} // namespace

List *columns_defined_by(Node *statement, Oid &table)
{
    List *names = NIL;
    const RangeVar *altered = nullptr;
    if (IsA(statement, CreateStmt)) {
        foreach_ptr(Node, element, castNode(CreateStmt, statement)->tableElts) {
            if (IsA(element, ColumnDef))
                names = lappend(names, castNode(ColumnDef, element)->colname);
        }
    } else if (IsA(statement, AlterTableStmt)) {
        altered = castNode(AlterTableStmt, statement)->relation;
        foreach_ptr(AlterTableCmd, command, castNode(AlterTableStmt, statement)->cmds) {
            if (command->subtype == AT_AddColumn)
                names = lappend(names, castNode(ColumnDef, command->def)->colname);
            else if (command->subtype == AT_AlterColumnType)
                names = lappend(names, command->name);
        }
    }
    if (altered != nullptr && names != NIL)
        table = RangeVarGetRelid(altered, NoLock, true);
    return names;
}

void warn_of_lookalikes(Oid table, const List *column_names)
{
    foreach_ptr(const char, name, column_names)
        warn_of_lookalike(table, name);
}

} // namespace snowflake
