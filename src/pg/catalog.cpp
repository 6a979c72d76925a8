#include "pg/catalog.h"

namespace snowflake
{
namespace
{

struct ExtensionRow {
    Oid schema;
    Oid owner;
    ArrayType *dumped; // the OIDs that were given to pg_extension_config_dump()
};

ExtensionRow read_extension_row()
{
    Relation catalog = table_open(ExtensionRelationId, AccessShareLock);
    ScanKeyData key;
    ScanKeyInit(&key, Anum_pg_extension_extname, BTEqualStrategyNumber, F_NAMEEQ,
                CStringGetDatum("pg_snowflake"));
    SysScanDesc scan = systable_beginscan(catalog, ExtensionNameIndexId, true, nullptr, 1, &key);
    HeapTuple tuple = systable_getnext(scan);
    if (tuple == nullptr)
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
                errmsg("extension \"pg_snowflake\" does not exist"));

    bool is_null = false;
    const Datum dumped =
        heap_getattr(tuple, Anum_pg_extension_extconfig, RelationGetDescr(catalog), &is_null);
    const auto *extension = reinterpret_cast<Form_pg_extension>(GETSTRUCT(tuple));
    const ExtensionRow row{extension->extnamespace, extension->extowner,
                           is_null ? construct_empty_array(OIDOID)
                                   : DatumGetArrayTypePCopy(dumped)};
    systable_endscan(scan);
    table_close(catalog, AccessShareLock);
    return row;
}

[[noreturn]] void report_missing(const char *name)
{
    ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
            errmsg("relation \"%s\" of extension \"pg_snowflake\" does not exist", name),
            errhint("If it was renamed or moved to another schema, change that back."));
}

} // namespace

Oid own_extension()
{
    return get_extension_oid("pg_snowflake", true);
}

bool is_own_object(Oid catalog, Oid object)
{
    const Oid extension = getExtensionOfObject(catalog, object);
    return OidIsValid(extension) && extension == own_extension();
}

Oid own_function(const char *name)
{
    const Oid schema = install_schema();
    Oid found = InvalidOid;
    CatCList *overloads = SearchSysCacheList1(PROCNAMEARGSNSP, CStringGetDatum(name));
    for (int index = 0; index < overloads->n_members; ++index) {
        const auto *function =
            reinterpret_cast<Form_pg_proc>(GETSTRUCT(&overloads->members[index]->tuple));
        if (function->pronamespace == schema && is_own_object(ProcedureRelationId, function->oid))
            found = function->oid;
    }
    ReleaseSysCacheList(overloads);
    return found;
}

bool may_call_own_function(const char *name)
{
    const Oid function = own_function(name);
    return OidIsValid(function) && may_execute(function);
}

Oid extension_owner()
{
    return read_extension_row().owner;
}

Oid install_schema()
{
    return read_extension_row().schema;
}

Oid extension_relation(Oid schema, const char *name)
{
    const Oid relid = get_relname_relid(name, schema);
    if (!OidIsValid(relid))
        report_missing(name);
    return relid;
}

Oid internal_relation(const char *name)
{
    const Oid found = get_relname_relid(name, get_namespace_oid("snowflake_internal", true));
    return OidIsValid(found) && is_own_object(RelationRelationId, found) ? found : InvalidOid;
}

Oid dumped_relation(const char *name)
{
    ArrayType *dumped = read_extension_row().dumped;
    const auto *begin = reinterpret_cast<const Oid *>(ARR_DATA_PTR(dumped));
    const Oid *end = begin + ArrayGetNItems(ARR_NDIM(dumped), ARR_DIMS(dumped));
    const Oid *found = std::find_if(begin, end, [name](Oid relid) {
        const char *candidate = get_rel_name(relid);
        return candidate != nullptr && strcmp(candidate, name) == 0;
    });
    if (found == end)
        report_missing(name);
    return *found;
}

Oid find_function(Oid schema, const char *name, const Oid *types, int count)
{
    const oidvector *arguments = buildoidvector(types, count);
    return GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(name),
                           PointerGetDatum(arguments), ObjectIdGetDatum(schema));
}

FuncExpr *make_internal_call(Oid function, Oid result_type, List *arguments)
{
    arguments =
        lappend(arguments, makeConst(INTERNALOID, -1, InvalidOid, sizeof(Datum), 0, true, true));
    return makeFuncExpr(function, result_type, arguments, InvalidOid, InvalidOid,
                        COERCE_EXPLICIT_CALL);
}

void require_function_execute(Oid function)
{
    if (!may_execute(function))
        aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FUNCTION, get_func_name(function));
}

void watch_relations(RelcacheCallbackFunction callback, Datum argument)
{
    static std::array<std::pair<RelcacheCallbackFunction, Datum>, 8> watchers;
    static size_t count;
    if (count == 0)
        CacheRegisterRelcacheCallback(
            [](Datum, Oid relid) {
                for (size_t index = 0; index < count; ++index)
                    watchers[index].first(watchers[index].second, relid);
            },
            0);
    Assert(count < watchers.size());
    watchers[count++] = {callback, argument};
}

} // namespace snowflake
