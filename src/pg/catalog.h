// Finding the extension's own objects, and building calls of its internal functions.
//
// The database's owner can rename the schema that the extension was installed in, and give its
// name to another. So nothing here goes by a schema's name.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

inline bool may_use_schema(Oid schema, Oid role)
{
    return object_aclcheck(NamespaceRelationId, schema, role, ACL_USAGE) == ACLCHECK_OK;
}

inline bool may_execute(Oid function)
{
    return object_aclcheck(ProcedureRelationId, function, GetUserId(), ACL_EXECUTE) == ACLCHECK_OK;
}

// InvalidOid if the relation has been dropped.
inline Oid relation_owner(Oid relid)
{
    return GetSysCacheOid1(RELOID, Anum_pg_class_relowner, ObjectIdGetDatum(relid));
}

// InvalidOid if this database does not have the extension.
Oid own_extension();

// Whether an object belongs to the extension.
bool is_own_object(Oid catalog, Oid object);

// The extension's function of that name in the install schema, and never another role's overload.
// InvalidOid if it was renamed.
Oid own_function(const char *name);

// Whether the current role may call the function `name`() of the install schema. Every role can
// call our internal functions, so one that shows privileged data asks this about its public
// counterpart.
bool may_call_own_function(const char *name);

// The schema that the extension was installed in.
Oid install_schema();

Oid extension_owner();

// A relation of the extension in `schema`.
Oid extension_relation(Oid schema, const char *name);

// The same in the schema snowflake_internal, or InvalidOid if this database's release lacks it.
Oid internal_relation(const char *name);

// One of the extension's relations whose contents pg_dump includes. This finds it in any schema,
// because releases differ in where they keep it.
Oid dumped_relation(const char *name);

// InvalidOid if the schema has no function of exactly this name and these argument types.
Oid find_function(Oid schema, const char *name, const Oid *types, int count);

inline Oid find_function(Oid schema, const char *name, std::initializer_list<Oid> types)
{
    return find_function(schema, name, types.begin(), static_cast<int>(types.size()));
}

// Builds a call with one more argument at the end, a null of type internal. A function that takes
// that type cannot be called from SQL.
FuncExpr *make_internal_call(Oid function, Oid result_type, List *arguments);

// Checks EXECUTE on the function that the user wrote. The executor checks only the replacement that
// it calls.
void require_function_execute(Oid function);

// As CacheRegisterRelcacheCallback(), but all of ours share one of its ten places. PostgreSQL and
// Citus can take nine, and a process that needs an eleventh is ended.
void watch_relations(RelcacheCallbackFunction callback, Datum argument = 0);

// Counts every change to a relation or a role, since looking at a sequence again is cheap enough.
inline uint64 catalog_version = 1;

// An answer from the catalogs, kept until a counter of invalidations moves.
template <typename T>
class Cached
{
public:
    // The counter starts above 0. If the lookup itself moves it, the next call looks again.
    template <typename LookUp>
    const T &get(uint64 changes, LookUp look_up)
    {
        if (unlikely(!holds_at(changes))) {
            value_ = look_up();
            looked_up_at_ = changes;
        }
        return value_;
    }

    bool holds_at(uint64 changes) const { return looked_up_at_ == changes; }
    const T &last() const { return value_; }

private:
    uint64 looked_up_at_ = 0;
    T value_{};
};

// The same for an answer about one object, the last that was asked about.
template <typename T>
class CachedForLast
{
public:
    T get(Oid object, uint64 changes, T (*look_up)(Oid))
    {
        if (object != object_ || changes != looked_up_at_) {
            value_ = look_up(object);
            object_ = object;
            looked_up_at_ = changes;
        }
        return value_;
    }

private:
    Oid object_ = InvalidOid;
    uint64 looked_up_at_ = 0;
    T value_{};
};

} // namespace snowflake
