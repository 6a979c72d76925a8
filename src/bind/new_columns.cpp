#include "bind/new_columns.h"

#include "bind/key_guard.h"
#include "core/text.h"
#include "pg/spi.h"
#include "sequence/keys/catalogs.h"
#include "sequence/keys/changes.h"
#include "sequence/keys/columns.h"
#include "sequence/keys/values.h"
#include "sequence/label.h"

namespace snowflake
{
namespace
{

// The names that a table may have if the column holds its keys. For last_order_id these are
// last_order, order, Order, orders and so on.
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
            static_cast<char>(pg_ascii_tolower(column[start])) == column[start])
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
            if (!OidIsValid(table))
                continue;
            for_each_primary_key_column(table, [&](AttrNumber number) {
                sequences = list_concat_unique_oid(sequences, column_sequences(table, number));
            });
        }
    }
    return sequences;
}

const char *lookalikes_of(Oid sequence, const Layout &layout)
{
    return psprintf("snowflake_internal.lookalike_columns("
                    "snowflake_internal.key_holders('{%u}', '{%lld}'), '{}')",
                    sequence, static_cast<long long>(layout.max_id()));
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
                SELECT (guess).problem || ' If it does, make it bigint.' FROM %s
                WHERE tbl::oid = %u AND col = %s)",
                                         lookalikes_of(sequence, binding.layout), table,
                                         quote_literal_cstr(column))))
            warn_of_misfit(sequence, TextDatumGetCString(guess[0].value));
    }
}

// In lower case, and with no underscores.
NameData folded(std::string_view name)
{
    NameData result{};
    char *end = result.data;
    for (const char letter : name) {
        if (letter != '_')
            *end++ = static_cast<char>(pg_ascii_tolower(letter));
    }
    return result;
}

// The part of a table's name that a column which is named after it must have. For order_entries
// this is entr.
NameData stem_of(std::string_view table)
{
    table.remove_prefix(table.rfind('_') + 1);
    for (const char ending : {'s', 'e', 'i', 'y'}) {
        if (table.size() > 1 && static_cast<char>(pg_ascii_tolower(table.back())) == ending)
            table.remove_suffix(1);
    }
    return folded(table);
}

// Whether test(name) holds for the folded name of a column that may be too narrow for a key.
// InvalidOid stands for all relations.
template <typename Test>
bool has_narrow_column(Oid relid, Test test)
{
    ScanKeyData key;
    ScanKeyInit(&key, Anum_pg_attribute_attrelid, BTEqualStrategyNumber, F_OIDEQ,
                ObjectIdGetDatum(relid));
    Relation catalog = table_open(AttributeRelationId, AccessShareLock);
    SysScanDesc scan = systable_beginscan(catalog, AttributeRelidNumIndexId, OidIsValid(relid),
                                          nullptr, OidIsValid(relid) ? 1 : 0, &key);
    bool found = false;
    for (HeapTuple row; !found && (row = systable_getnext(scan)) != nullptr;) {
        const auto *form = reinterpret_cast<Form_pg_attribute>(GETSTRUCT(row));
        found = form->attnum > 0 && form->attrelid >= FirstNormalObjectId &&
                form->atttypid != INT8OID && form->atttypid != TEXTOID &&
                form->atttypid != BOOLOID && test(folded(NameStr(form->attname)));
    }
    systable_endscan(scan);
    table_close(catalog, AccessShareLock);
    return found;
}

// The names that this connection has seen on such columns. No index of a catalog has them, and to
// read all columns for each new key would make the time to create a schema quadratic.
class NarrowNames
{
public:
    bool have_part(const char *part)
    {
        changed_.catch_up([&] { read_all(); }, [&](Oid relid) { read(relid); });
        // The column may be gone by now.
        return strstr(joined_.data, part) != nullptr &&
               has_narrow_column(InvalidOid, [part](const NameData &name) {
                   return strstr(name.data, part) != nullptr;
               });
    }

private:
    void read(Oid relid)
    {
        has_narrow_column(relid, [&](const NameData &name) {
            bool is_known = false;
            hash_search(names_, &name, HASH_ENTER, &is_known);
            if (!is_known)
                appendStringInfo(&joined_, "%s_", name.data);
            return false;
        });
    }

    void read_all()
    {
        if (joined_.data == nullptr) {
            MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
            initStringInfo(&joined_);
            MemoryContextSwitchTo(caller);
        }
        resetStringInfo(&joined_);
        HASHCTL options{};
        options.keysize = options.entrysize = sizeof(NameData);
        hash_destroy(std::exchange(names_, nullptr));
        names_ = hash_create("names of narrow columns", 64, &options, HASH_ELEM | HASH_STRINGS);
        read(InvalidOid);
    }

    ChangedRelations changed_;
    HTAB *names_ = nullptr;
    StringInfoData joined_{};
};

NarrowNames narrow_names;

// Whether any column has a part of the key's names in its own. This saves the guess for most keys.
bool is_mentioned(const FedColumn &key)
{
    const char *table = get_rel_name(key.table);
    const char *column = get_attname(key.table, key.number, true);
    if (table == nullptr || column == nullptr)
        return false;
    const NameData own = folded(column);
    const auto is_parent = [](const NameData &name) {
        return strstr(name.data, "parent") != nullptr;
    };
    return has_narrow_column(key.table, is_parent) || narrow_names.have_part(stem_of(table).data) ||
           (strcmp(own.data, "id") != 0 && narrow_names.have_part(own.data));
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
    } else if (IsA(statement, RenameStmt)) {
        altered = castNode(RenameStmt, statement)->relation;
        names = lappend(names, castNode(RenameStmt, statement)->newname);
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

// A column that can point into any table does not count, or else no new key would ever be bound.
void add_lookalike_blockers(Oid sequence, const Layout &layout, Blockers &blockers)
{
    bool is_suspect = false;
    foreach_ptr(const FedColumn, key, can_guess() ? fed_columns(sequence) : NIL)
        is_suspect = is_suspect || (!get_rel_relispartition(key->table) && is_mentioned(*key));
    if (!is_suspect)
        return;
    foreach_ptr(NullableDatum, guess,
                select_rows(psprintf("SELECT (guess).problem || ' ' || (guess).remedy FROM %s "
                                     "WHERE seq IS NOT NULL ORDER BY tbl, col",
                                     lookalikes_of(sequence, layout))))
        blockers.add_guess(TextDatumGetCString(guess[0].value));
}

const char *dependent_defined_by(Node *statement, Oid &table)
{
    if (IsA(statement, RuleStmt)) {
        table = RangeVarGetRelid(castNode(RuleStmt, statement)->relation, NoLock, true);
        return castNode(RuleStmt, statement)->rulename;
    }
    if (!IsA(statement, CreateTrigStmt) ||
        castNode(CreateTrigStmt, statement)->whenClause == nullptr)
        return nullptr;
    table = RangeVarGetRelid(castNode(CreateTrigStmt, statement)->relation, NoLock, true);
    return castNode(CreateTrigStmt, statement)->trigname;
}

void warn_of_narrowing(Oid table, const char *dependent)
{
    for_each_attribute(table, [&](const FormData_pg_attribute &column) {
        const Oid sequence = sequence_behind(table, column.attnum);
        if (!OidIsValid(sequence) || !can_guess())
            return;
        const char *query = psprintf(R"(
            SELECT problem || ' ' || remedy
            FROM (VALUES (%u::oid, %s::name)) new (tbl, name),
            snowflake_internal.narrowing_dependents(
                ARRAY[(NULL, tbl, %d, NULL, NULL, NULL, NULL)::snowflake_internal.key_holder])
            WHERE object IN (
                SELECT pg_describe_object(tableoid, oid, 0) FROM pg_rewrite
                WHERE ev_class = tbl AND rulename = name
                UNION ALL
                SELECT pg_describe_object(tableoid, oid, 0) FROM pg_trigger
                WHERE tgrelid = tbl AND tgname = name))",
                                     table, quote_literal_cstr(dependent), column.attnum);
        foreach_ptr(NullableDatum, guess, select_rows(query))
            warn_of_misfit(sequence, TextDatumGetCString(guess[0].value));
    });
}

} // namespace snowflake
