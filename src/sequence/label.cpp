#include "sequence/label.h"

#include "pg/spi.h"

namespace snowflake
{
namespace
{

// Calls visit(catalog, row, label) for each label of ours, until that returns false. With a valid
// `relid`, only for those of that relation and its columns.
template <typename Visit>
void for_each_label(Oid relid, LOCKMODE mode, Visit visit)
{
    ScanKeyData keys[2];
    ScanKeyInit(&keys[0], Anum_pg_seclabel_objoid, BTEqualStrategyNumber, F_OIDEQ,
                ObjectIdGetDatum(relid));
    ScanKeyInit(&keys[1], Anum_pg_seclabel_provider, BTEqualStrategyNumber, F_TEXTEQ,
                CStringGetTextDatum(label_provider));
    const int unused_keys = OidIsValid(relid) ? 0 : 1;

    // To open the index would take a tenth of a new connection's first draw.
    Relation catalog = table_open(SecLabelRelationId, mode);
    const bool needs_index = OidIsValid(relid) && RelationGetNumberOfBlocks(catalog) > 2;
    SysScanDesc scan = systable_beginscan(catalog, SecLabelObjectIndexId, needs_index, nullptr,
                                          2 - unused_keys, keys + unused_keys);
    while (HeapTuple row = systable_getnext(scan)) {
        if (!visit(catalog, row, *reinterpret_cast<FormData_pg_seclabel *>(GETSTRUCT(row))))
            break;
    }
    systable_endscan(scan);
    table_close(catalog, mode);
}

List *find_bound_sequences(int limit)
{
    List *found = NIL;
    for_each_label(InvalidOid, AccessShareLock,
                   [&](Relation, HeapTuple, const FormData_pg_seclabel &label) {
                       if (label.objsubid == 0)
                           found = lappend_oid(found, label.objoid);
                       return list_length(found) < limit;
                   });
    return found;
}

} // namespace

Binding parse_label(const char *label)
{
    if (label == nullptr)
        return {};

    const ParsedLabel parsed = parse_label_text(label);
    if (parsed.binding.kind == Binding::none)
        ereport(
            ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
            errmsg("invalid security label for provider \"%s\"", label_provider),
            errhint("Write 'segment', or 'snowflake' and a layout, as in 'snowflake default'."));
    return parsed.binding;
}

Binding binding_of(Oid relid)
{
    const char *found = nullptr;
    for_each_label(relid, AccessShareLock,
                   [&](Relation catalog, HeapTuple row, const FormData_pg_seclabel &label) {
                       bool is_null = false;
                       if (label.objoid == relid && label.classoid == RelationRelationId &&
                           label.objsubid == 0)
                           found = TextDatumGetCString(heap_getattr(row, Anum_pg_seclabel_label,
                                                                    catalog->rd_att, &is_null));
                       return found == nullptr;
                   });
    return parse_label(found);
}

void store_binding(Oid relid, const Binding &binding)
{
    const ObjectAddress sequence{RelationRelationId, relid, 0};
    SetSecurityLabel(&sequence, label_provider,
                     binding.kind != Binding::none ? label_text(binding).data() : nullptr);
    CommandCounterIncrement();
}

// A comment on a column of the sequence is dropped with it, and pg_dump does not look there. So a
// schema that was bound and unbound dumps as it did before.
void mark_as_unbound(Oid relid)
{
    CreateComments(relid, RelationRelationId, SEQ_COL_LASTVAL, "left native by snowflake_unbind()");
    CommandCounterIncrement();
}

bool is_marked_as_unbound(Oid relid)
{
    return GetComment(relid, RelationRelationId, SEQ_COL_LASTVAL) != nullptr;
}

bool has_bound_sequences()
{
    return find_bound_sequences(1) != NIL;
}

List *bound_sequences()
{
    return find_bound_sequences(INT_MAX);
}

void remove_column_labels()
{
    for_each_label(InvalidOid, RowExclusiveLock,
                   [](Relation catalog, HeapTuple row, const FormData_pg_seclabel &label) {
                       if (label.objsubid != 0)
                           CatalogTupleDelete(catalog, &row->t_self);
                       return true;
                   });
}

void refuse_snowflake_sequence(Oid relid)
{
    if (binding_of(relid).kind == Binding::snowflake)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("sequence %s gives Snowflake IDs", shown_name(relid)),
                errhint("Use nextval(), or call snowflake_unbind() first."));
}

} // namespace snowflake
