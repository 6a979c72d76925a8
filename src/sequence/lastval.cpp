#include "sequence/lastval.h"

#include "pg/catalog.h"
#include "pg/spi.h"

namespace snowflake
{
namespace
{

// What the marker last gave, unless a native draw is known to have followed. It starts where no
// other sequence is likely to stand, and yet low enough not to alarm a monitor.
std::optional<int64> marker_value;

// InvalidOid in the catalog of a release before 1.2.
Oid find_marker()
{
    static Oid schema;
    static Oid marker;
    constexpr const char *name = "key_without_lastval";
    if (likely(OidIsValid(marker) && get_relname_relid(name, schema) == marker))
        return marker;

    marker = internal_relation(name);
    schema = get_rel_namespace(marker);
    return marker;
}

int64 native_lastval()
{
    LOCAL_FCINFO(no_arguments, 0);
    InitFunctionCallInfoData(*no_arguments, nullptr, 0, InvalidOid, nullptr, nullptr);
    return DatumGetInt64(lastval(no_arguments));
}

bool calls_nextval(Node *node, void *context)
{
    return node != nullptr &&
           ((IsA(node, FuncExpr) && castNode(FuncExpr, node)->funcid == F_NEXTVAL) ||
            expression_tree_walker(node, tree_callback(calls_nextval), context));
}

// Looks at the primary key, or at every column of a table that has none.
bool has_native_key(Oid relid)
{
    Relation table = relation_open(relid, NoLock);
    const Bitmapset *key = RelationGetIndexAttrBitmap(table, INDEX_ATTR_BITMAP_PRIMARY_KEY);
    bool found = false;
    for (int number = 1; number <= RelationGetNumberOfAttributes(table) && !found; ++number) {
        const Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table), number - 1);
        if (!column->attisdropped &&
            (key == nullptr || bms_is_member(number - FirstLowInvalidHeapAttributeNumber, key)))
            found = column->attidentity != '\0' ||
                    calls_nextval(build_column_default(table, number), nullptr);
    }
    relation_close(table, NoLock);
    return found;
}

} // namespace

bool makes_key(const Query &query, Query &whole)
{
    if (query.resultRelation == 0 || query.commandType == CMD_UPDATE ||
        query.commandType == CMD_DELETE ||
        has_native_key(rt_fetch(query.resultRelation, query.rtable)->relid))
        return false;
    if (first_key_hook != nullptr)
        std::exchange(first_key_hook, nullptr)(&whole);
    return true;
}

FuncExpr *plan_key_call(const PlannerInfo &root, const FuncExpr &call)
{
    const PlannerInfo *top = &root;
    while (top->parent_root != nullptr)
        top = top->parent_root;
    if (root.parse == nullptr || !makes_key(*root.parse, *top->parse))
        return nullptr;

    FuncExpr *noted = makeNode(FuncExpr);
    *noted = call;
    noted->location = key_call_note;
    return noted;
}

bool draw_marker()
{
    if (XactReadOnly || IsInParallelMode()) // nextval() would fail
        return false;
    static Cached<Oid> marker;
    const Oid relid = marker.get(catalog_version, find_marker);
    if (OidIsValid(relid))
        marker_value = nextval_internal(relid, false);
    return OidIsValid(relid);
}

bool is_marker_last()
{
    if (marker_value && *marker_value != as_role(BOOTSTRAP_SUPERUSERID, native_lastval))
        marker_value.reset();
    return marker_value.has_value();
}

void note_key_drawn()
{
    if (unlikely(first_key_hook != nullptr))
        std::exchange(first_key_hook, nullptr)(nullptr);
    if (draw_marker())
        last_served = nullptr;
}

void refuse_lastval_of_key()
{
    if (is_marker_last())
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("lastval() does not know the last key of this session"),
                errdetail("The key came from a function of pg_snowflake, not from nextval()."),
                errhint("Use INSERT ... RETURNING, or call snowflake_currval() or "
                        "segment_currval() in the transaction of the insert."));
}

void forget_key_drawn()
{
    marker_value.reset();
}

} // namespace snowflake
