#include "tools/widening/new_types.h"

namespace snowflake
{

Oid NewTypes::of_column(Oid relid, AttrNumber number) const
{
    const Oid type = find(psprintf("%u.%d", relid, number));
    if (!OidIsValid(type))
        return InvalidOid;

    // Any role can pass a map, and the parser trusts the type of a column.
    if (const char kind = get_typtype(type); kind == '\0' || kind == TYPTYPE_PSEUDO)
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
                errmsg("OID %u is not that of a type which a column can have", type));
    return type;
}

bool NewTypes::replaces_domain(Oid type) const
{
    return OidIsValid(find(psprintf("%u", type)));
}

Oid NewTypes::find(const char *key) const
{
    if (map_ == nullptr || !JB_ROOT_IS_OBJECT(map_))
        return InvalidOid;
    const JsonbValue *value =
        getKeyJsonValueFromContainer(&map_->root, key, static_cast<int>(strlen(key)), nullptr);
    if (value == nullptr || value->type != jbvString)
        return InvalidOid;
    return atooid(pnstrdup(value->val.string.val, value->val.string.len));
}

} // namespace snowflake
