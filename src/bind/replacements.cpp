#include "bind/replacements.h"

#include "core/text.h"
#include "pg/catalog.h"

namespace snowflake
{
namespace
{

constexpr std::array sequence_function_names{"nextval", "currval", "lastval", "setval"};

// Each answer holds while no function of the database has changed since it was looked up.
Cached<bool> has_schema;
Cached<std::optional<Replacements>> known;

// Whether the function is written in C and has this symbol, which proves that it is ours. In a
// database without the extension, an ordinary role can create a schema and a function with our
// names, but only a superuser can create a function in C. Asking pg_depend instead would slow a new
// connection down.
bool has_symbol(Oid function, const char *symbol)
{
    HeapTuple row = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
    if (!HeapTupleIsValid(row))
        return false;
    bool is_null = false;
    const Datum source = SysCacheGetAttr(PROCOID, row, Anum_pg_proc_prosrc, &is_null);
    const bool result = reinterpret_cast<Form_pg_proc>(GETSTRUCT(row))->prolang == ClanguageId &&
                        strcmp(TextDatumGetCString(source), symbol) == 0;
    ReleaseSysCache(row);
    return result;
}

// The extension's script creates the replacement for nextval() last, so if it exists, they all do.
std::optional<Replacements> look_up()
{
    const Oid schema = get_namespace_oid(replacement_schema, true);
    const Oid nextval = find_function(schema, "nextval", {REGCLASSOID});
    if (!has_symbol(nextval, "pg_snowflake_served_nextval"))
        return std::nullopt;
    return Replacements{schema, nextval};
}

bool is_part_of_name(char c)
{
    return c == '_' || IS_HIGHBIT_SET(c) || isalnum(c) != 0;
}

} // namespace

Oid Replacements::find(const char *name, std::initializer_list<Oid> types) const
{
    const Oid function = find_function(schema, name, types);
    if (!OidIsValid(function))
        elog(ERROR, "function %s.%s is missing", replacement_schema, name);
    return function;
}

Oid Replacements::replacement_of(Oid function) const
{
    switch (function) {
    case F_CURRVAL:
        return find("currval", {REGCLASSOID});
    case F_LASTVAL:
        return find("lastval", {});
    case F_SETVAL_REGCLASS_INT8:
        return find("setval", {REGCLASSOID, INT8OID});
    case F_SETVAL_REGCLASS_INT8_BOOL:
        return find("setval", {REGCLASSOID, INT8OID, BOOLOID});
    default:
        Assert(function == F_NEXTVAL);
        return nextval;
    }
}

bool is_sequence_function(Oid function)
{
    return function == F_NEXTVAL || function == F_CURRVAL || function == F_LASTVAL ||
           function == F_SETVAL_REGCLASS_INT8 || function == F_SETVAL_REGCLASS_INT8_BOOL;
}

bool mentions_sequence_function(std::string_view text)
{
    for (auto begin = text.begin(); begin != text.end();) {
        const auto end = std::find_if_not(begin, text.end(), is_part_of_name);
        const std::string_view word = text.substr(begin - text.begin(), end - begin);
        if (std::any_of(sequence_function_names.begin(), sequence_function_names.end(),
                        [word](const char *name) { return equals_ignoring_case(word, name); }))
            return true;
        begin = std::find_if(end, text.end(), is_part_of_name);
    }
    return false;
}

void enable_replacements()
{
    is_preloaded = true;
    CacheRegisterSyscacheCallback(
        PROCOID, [](Datum, int, uint32) { ++function_changes; }, 0);
}

bool may_have_replacements()
{
    return is_preloaded && !IsBinaryUpgrade && has_schema.get(function_changes, [] {
        return OidIsValid(get_namespace_oid(replacement_schema, true));
    });
}

std::optional<Replacements> replacements()
{
    return may_have_replacements() ? known.get(function_changes, look_up) : std::nullopt;
}

std::optional<Replacements> replacements_without_preloading()
{
    return IsBinaryUpgrade ? std::nullopt : look_up();
}

void require_served_database()
{
    if (!is_preloaded) {
        // Ordinary roles may not read the setting.
        const char *others = has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_SETTINGS)
                                 ? shared_preload_libraries_string
                                 : "...";
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("binding a sequence needs pg_snowflake in shared_preload_libraries"),
                errhint("Put this line in postgresql.conf, and restart the server: "
                        "shared_preload_libraries = '%s%spg_snowflake'",
                        others, others[0] != '\0' ? "," : ""));
    }
    if (!replacements())
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("binding a sequence needs pg_snowflake 1.1 or later in this database"),
                errhint("As a superuser, run: %s", OidIsValid(own_extension())
                                                       ? "ALTER EXTENSION pg_snowflake UPDATE"
                                                       : "CREATE EXTENSION pg_snowflake"));
}

TransactionId installed_by(const Replacements &functions)
{
    HeapTuple row = SearchSysCache1(PROCOID, ObjectIdGetDatum(functions.nextval));
    if (!HeapTupleIsValid(row))
        elog(ERROR, "cache lookup failed for function %u", functions.nextval);
    const TransactionId result = HeapTupleHeaderGetXmin(row->t_data);
    ReleaseSysCache(row);
    return result;
}

} // namespace snowflake
