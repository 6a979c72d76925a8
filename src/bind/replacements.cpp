#include "bind/replacements.h"

#include "pg/catalog.h"

namespace snowflake
{
namespace
{

struct Installed {
    Oid schema;
    Oid nextval; // the others are looked up on demand, since most connections need none
};

// Each answer holds while no function of the database has changed since it was looked up.
Cached<bool> has_schema;
Cached<Installed> known;

// Whether the function is written in C and has this symbol, which proves that it is ours. In a
// database without the extension, an ordinary role can create a schema and a function with our
// names, but only a superuser can create a function in C. Asking pg_depend instead would slow a new
// connection down.
bool has_symbol(Oid function, const char *symbol)
{
    HeapTuple row = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
    if (!HeapTupleIsValid(row))
        return false;
    const bool result = reinterpret_cast<Form_pg_proc>(GETSTRUCT(row))->prolang == ClanguageId &&
                        strcmp(source_of(row), symbol) == 0;
    ReleaseSysCache(row);
    return result;
}

// The extension's script creates the replacement for nextval() last, so if it exists, they all do.
Installed look_up()
{
    const Oid schema = get_namespace_oid(replacement_schema, true);
    const Oid nextval = find_function(schema, "nextval", {REGCLASSOID});
    return has_symbol(nextval, "pg_snowflake_served_nextval") ? Installed{schema, nextval}
                                                              : Installed{};
}

const Installed &installed()
{
    return known.get(function_changes, look_up);
}

} // namespace

void watch_functions()
{
    is_preloaded = process_shared_preload_libraries_in_progress;
    CacheRegisterSyscacheCallback(
        PROCOID, [](Datum, CacheId, uint32) { ++function_changes; }, 0);
}

const char *source_of(HeapTuple function)
{
    bool is_null = false;
    return TextDatumGetCString(SysCacheGetAttr(PROCOID, function, Anum_pg_proc_prosrc, &is_null));
}

bool has_own_symbol(HeapTuple function)
{
    constexpr std::string_view prefix = "pg_snowflake_";
    return strncmp(source_of(function), prefix.data(), prefix.size()) == 0;
}

bool may_have_replacements()
{
    return !IsBinaryUpgrade && has_schema.get(function_changes, [] {
        return OidIsValid(get_namespace_oid(replacement_schema, true));
    });
}

bool has_replacements()
{
    return may_have_replacements() && OidIsValid(installed().nextval);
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
                errhint("Put this line into the configuration, and restart the server: "
                        "shared_preload_libraries = '%s%spg_snowflake'",
                        others, others[0] != '\0' ? "," : ""));
    }
    if (!can_bind())
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("binding a sequence needs pg_snowflake 1.1 or later in this database"),
                errhint("As a superuser, run: %s", OidIsValid(own_extension())
                                                       ? "ALTER EXTENSION pg_snowflake UPDATE"
                                                       : "CREATE EXTENSION pg_snowflake"));
}

Oid find_replacement(const char *name, std::initializer_list<Oid> types)
{
    const Oid function = find_function(installed().schema, name, types);
    if (!OidIsValid(function))
        elog(ERROR, "function %s.%s is missing", replacement_schema, name);
    return function;
}

Oid replacement_of(Oid sequence_function)
{
    switch (sequence_function) {
    case F_CURRVAL:
        return find_replacement("currval", {REGCLASSOID});
    case F_LASTVAL:
        return find_replacement("lastval", {});
    case F_SETVAL_REGCLASS_INT8:
        return find_replacement("setval", {REGCLASSOID, INT8OID});
    case F_SETVAL_REGCLASS_INT8_BOOL:
        return find_replacement("setval", {REGCLASSOID, INT8OID, BOOLOID});
    default:
        Assert(sequence_function == F_NEXTVAL);
        if (const Oid nextval = installed().nextval; OidIsValid(nextval))
            return nextval;
        return find_replacement("nextval", {REGCLASSOID}); // for its error
    }
}

bool are_replacements_new()
{
    const Oid nextval = replacement_of(F_NEXTVAL);
    HeapTuple row = SearchSysCache1(PROCOID, ObjectIdGetDatum(nextval));
    if (!HeapTupleIsValid(row))
        elog(ERROR, "cache lookup failed for function %u", nextval);
    const bool result = TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(row->t_data));
    ReleaseSysCache(row);
    return result;
}

bool is_sequence_function(Oid function)
{
    return function == F_NEXTVAL || function == F_CURRVAL || function == F_LASTVAL ||
           function == F_SETVAL_REGCLASS_INT8 || function == F_SETVAL_REGCLASS_INT8_BOOL;
}

} // namespace snowflake
