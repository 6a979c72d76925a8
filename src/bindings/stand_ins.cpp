#include "bindings/stand_ins.h"

#include "bindings/remembered.h"
#include "server/extension_objects.h"

extern "C" {
#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/syscache.h"
}

namespace snowflake
{
namespace
{

bool is_enabled;

// Each answer holds while no function of the database has changed since it was looked up.
uint64 function_changes = 1;
Remembered<bool> has_schema;
Remembered<std::optional<StandIns>> known;

std::optional<StandIns> look_up()
{
    const Oid schema = get_namespace_oid(stand_in_schema, true);
    // Where the extension is missing, an ordinary role can take this name.
    if (!is_own_object(NamespaceRelationId, schema))
        return std::nullopt;

    bool has_all = true; // not so in the middle of the extension's script
    const auto find = [&](const char *name, std::initializer_list<Oid> types) {
        const oidvector *arguments = buildoidvector(types.begin(), static_cast<int>(types.size()));
        const Oid function =
            GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(name),
                            PointerGetDatum(arguments), ObjectIdGetDatum(schema));
        has_all = has_all && OidIsValid(function);
        return function;
    };
    const StandIns found{find("nextval", {REGCLASSOID}),
                         find("currval", {REGCLASSOID}),
                         find("lastval", {}),
                         find("setval", {REGCLASSOID, INT8OID}),
                         find("setval", {REGCLASSOID, INT8OID, BOOLOID}),
                         find("identity_nextval", {REGCLASSOID, INTERNALOID}),
                         find("copy_nextval", {REGCLASSOID, BOOLOID, INTERNALOID}),
                         find("last_copy_default", {ANYELEMENTOID, INTERNALOID})};
    return has_all ? std::optional{found} : std::nullopt;
}

} // namespace

Oid StandIns::replacement_of(Oid function) const
{
    switch (function) {
    case F_NEXTVAL:
        return nextval;
    case F_CURRVAL:
        return currval;
    case F_LASTVAL:
        return lastval;
    case F_SETVAL_REGCLASS_INT8:
        return setval;
    case F_SETVAL_REGCLASS_INT8_BOOL:
        return setval_is_called;
    default:
        return InvalidOid;
    }
}

bool is_sequence_function(Oid function)
{
    return function == F_NEXTVAL || function == F_CURRVAL || function == F_LASTVAL ||
           function == F_SETVAL_REGCLASS_INT8 || function == F_SETVAL_REGCLASS_INT8_BOOL;
}

void enable_stand_ins()
{
    is_enabled = true;
    CacheRegisterSyscacheCallback(
        PROCOID, [](Datum, int, uint32) { ++function_changes; }, 0);
}

bool is_preloaded()
{
    return is_enabled;
}

bool may_have_stand_ins()
{
    return is_enabled && !IsBinaryUpgrade && has_schema.get(function_changes, [] {
        return OidIsValid(get_namespace_oid(stand_in_schema, true));
    });
}

std::optional<StandIns> stand_ins()
{
    return may_have_stand_ins() ? known.get(function_changes, look_up) : std::nullopt;
}

void require_served_database()
{
    if (!is_preloaded()) {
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
    if (!stand_ins())
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("binding a sequence needs pg_snowflake 1.1 or later in this database"),
                errhint("As a superuser, run: %s", OidIsValid(own_extension())
                                                       ? "ALTER EXTENSION pg_snowflake UPDATE"
                                                       : "CREATE EXTENSION pg_snowflake"));
}

TransactionId installed_by(const StandIns &functions)
{
    HeapTuple row = SearchSysCache1(PROCOID, ObjectIdGetDatum(functions.nextval));
    if (!HeapTupleIsValid(row))
        elog(ERROR, "cache lookup failed for function %u", functions.nextval);
    const TransactionId result = HeapTupleHeaderGetXmin(row->t_data);
    ReleaseSysCache(row);
    return result;
}

} // namespace snowflake
