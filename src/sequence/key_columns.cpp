#include "sequence/key_columns.h"

#include "pg/catalog.h"
#include "pg/function.h"
#include "pg/spi.h"

namespace snowflake
{
namespace
{

enum class Towards { dependents, referenced };

// Calls visit(other, type) for each row of pg_depend that links `object` to another. If `object` is
// a column, only the rows of that column count.
template <typename Visit>
void for_each_link(const ObjectAddress &object, Towards towards, Visit visit)
{
    const bool is_up = towards == Towards::dependents;
    const AttrNumber first = is_up ? Anum_pg_depend_refclassid : Anum_pg_depend_classid;
    ScanKeyData keys[3];
    ScanKeyInit(&keys[0], first, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(object.classId));
    ScanKeyInit(&keys[1], static_cast<AttrNumber>(first + 1), BTEqualStrategyNumber, F_OIDEQ,
                ObjectIdGetDatum(object.objectId));
    ScanKeyInit(&keys[2], static_cast<AttrNumber>(first + 2), BTEqualStrategyNumber, F_INT4EQ,
                Int32GetDatum(object.objectSubId));

    Relation catalog = table_open(DependRelationId, AccessShareLock);
    SysScanDesc scan = systable_beginscan(
        catalog, is_up ? DependReferenceIndexId : DependDependerIndexId, true, nullptr, 3, keys);
    while (HeapTuple tuple = systable_getnext(scan)) {
        const auto *row = reinterpret_cast<Form_pg_depend>(GETSTRUCT(tuple));
        visit(is_up ? ObjectAddress{row->classid, row->objid, row->objsubid}
                    : ObjectAddress{row->refclassid, row->refobjid, row->refobjsubid},
              row->deptype);
    }
    systable_endscan(scan);
    table_close(catalog, AccessShareLock);
}

// Calls visit(row, descriptor) for each row of a catalog whose `column`, the first of `index`, is
// `value`.
template <typename Visit>
void for_each_row(Oid catalog_id, Oid index, AttrNumber column, Oid value, Visit visit)
{
    ScanKeyData key;
    ScanKeyInit(&key, column, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(value));
    Relation catalog = table_open(catalog_id, AccessShareLock);
    SysScanDesc scan = systable_beginscan(catalog, index, true, nullptr, 1, &key);
    while (HeapTuple row = systable_getnext(scan))
        visit(row, RelationGetDescr(catalog));
    systable_endscan(scan);
    table_close(catalog, AccessShareLock);
}

Node *node_in(HeapTuple row, TupleDesc descriptor, AttrNumber column)
{
    bool is_null = false;
    const Datum stored = heap_getattr(row, column, descriptor, &is_null);
    return is_null ? nullptr : static_cast<Node *>(stringToNode(TextDatumGetCString(stored)));
}

struct Column {
    FormData_pg_attribute attribute;
    char kind; // these three are its relation's
    bool is_temporary;
    Oid owner;
    ObjectAddress holder; // the default or the domain that names the object, or else invalid

    // Null for anything but a column. Nothing is locked, so the column may have just been dropped.
    static Column *at(const ObjectAddress &address)
    {
        if (address.classId != RelationRelationId || address.objectSubId == 0)
            return nullptr;
        HeapTuple column =
            SearchSysCacheCopyAttNum(address.objectId, static_cast<int16>(address.objectSubId));
        HeapTuple relation = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(address.objectId));
        if (column == nullptr || relation == nullptr)
            return nullptr;
        const auto *form = reinterpret_cast<Form_pg_class>(GETSTRUCT(relation));
        auto *found = new (palloc(sizeof(Column))) Column{
            {}, form->relkind, form->relpersistence == RELPERSISTENCE_TEMP, form->relowner, {}};
        memcpy(&found->attribute, GETSTRUCT(column), ATTRIBUTE_FIXED_PART_SIZE);
        return found;
    }

    // Whether its default is an object of this catalog: pg_attrdef, or pg_type for its domain's.
    bool has_default_in(Oid catalog) const
    {
        return attribute.attgenerated == '\0' && attribute.attidentity == '\0' &&
               catalog == (attribute.atthasdef ? AttrDefaultRelationId : TypeRelationId);
    }

    bool is_table() const { return kind == RELKIND_RELATION || kind == RELKIND_PARTITIONED_TABLE; }

    bool takes_rows() const
    {
        return is_table() || kind == RELKIND_FOREIGN_TABLE ||
               (kind == RELKIND_VIEW && attribute.atthasdef);
    }

    std::pair<Oid, AttrNumber> place() const { return {attribute.attrelid, attribute.attnum}; }
};

// The columns that own an object or name it in their default, each once, in the order of their
// tables' OIDs. The defaults of temporary tables do not count, as they may be another connection's.
List *columns_using(Oid catalog, Oid object)
{
    List *columns = NIL;
    Column *owner = catalog == RelationRelationId ? Column::at(owning_column(object)) : nullptr;

    for_each_link(
        {catalog, object, 0}, Towards::dependents, [&](const ObjectAddress &holder, char) {
            if (holder.classId != AttrDefaultRelationId && holder.classId != TypeRelationId)
                return;
            // A default depends on its column, and a column on its domain.
            const bool is_domain = holder.classId == TypeRelationId;
            for_each_link(holder, is_domain ? Towards::dependents : Towards::referenced,
                          [&](const ObjectAddress &other, char type) {
                              Column *column = Column::at(other);
                              if (column == nullptr || (!is_domain && type != DEPENDENCY_AUTO) ||
                                  !column->has_default_in(holder.classId) ||
                                  !column->takes_rows() || column->is_temporary)
                                  return;
                              column->holder = holder;
                              columns = lappend(columns, column);
                              if (owner != nullptr && owner->place() == column->place())
                                  owner = nullptr;
                          });
        });

    if (owner != nullptr)
        columns = lappend(columns, owner);
    list_sort(columns, [](const ListCell *a, const ListCell *b) {
        const auto left = static_cast<Column *>(lfirst(a))->place();
        const auto right = static_cast<Column *>(lfirst(b))->place();
        return (left > right) - (left < right);
    });
    return columns;
}

// Calls visit(table, number, has_same_owner) for each key column, in the order of the tables' OIDs.
template <typename Visit>
void for_each_key_column(Oid sequence, Visit visit)
{
    if (get_rel_relkind(sequence) != RELKIND_SEQUENCE)
        return;
    const Oid owner = GetSysCacheOid1(RELOID, Anum_pg_class_relowner, ObjectIdGetDatum(sequence));
    foreach_ptr(const Column, column, columns_using(RelationRelationId, sequence)) {
        if (column->is_table() && !column->is_temporary && is_key_type(column->attribute.atttypid))
            visit(column->attribute.attrelid, column->attribute.attnum, column->owner == owner);
    }
}

std::optional<int64> highest_in(Oid table, AttrNumber number)
{
    LockRelationOid(table, AccessShareLock);
    if (!OidIsValid(get_atttype(table, number))) // dropped while we waited
        return std::nullopt;

    const char *name = get_attname(table, number, false);
    // A numeric column can hold values that no sequence could give again.
    const List *rows = select_rows(psprintf(R"(
        SELECT max(key)::bigint FROM (SELECT %s FROM %s) keys (key)
        WHERE key BETWEEN -9223372036854775808 AND 9223372036854775807 HAVING max(key) IS NOT NULL)",
                                            quote_identifier(name), stable_name(table)));
    if (rows == NIL)
        return std::nullopt;
    return DatumGetInt64(static_cast<NullableDatum *>(linitial(rows))->value);
}

void warn_not_read(Oid table, AttrNumber number, Oid sequence, const char *next_step)
{
    if (const char *name = get_attname(table, number, true))
        ereport(
            WARNING,
            errmsg("column %s of table %s was not read", quote_identifier(name), shown_name(table)),
            errdetail("It uses sequence %s, but has another owner.", shown_name(sequence)),
            errhint("If it holds values that the sequence did not give, call setval() with the "
                    "highest of them%s.",
                    next_step));
}

bool is_segment_function(Oid function)
{
    const char *found = function >= FirstNormalObjectId ? get_func_name(function) : nullptr;
    const std::string_view name = found != nullptr ? found : "";
    return (name == "segment_nextval" || name == "segment_id" || name == "segment_dated") &&
           is_own_object(ProcedureRelationId, function);
}

bool is_shared_sequence(Oid sequence)
{
    return strcmp(get_rel_name(sequence), "segment_shared") == 0 &&
           is_own_object(RelationRelationId, sequence);
}

// The columns that use a sequence, in tables whose owner may draw from the sequence.
List *columns_fed_by(Oid sequence)
{
    List *columns = columns_using(RelationRelationId, sequence);
    // A default that leaves the argument out does not depend on the sequence.
    if (is_shared_sequence(sequence)) {
        for (const char *name : {"segment_nextval", "segment_id"}) {
            if (const Oid function = own_function(name); OidIsValid(function))
                columns = list_concat(columns, columns_using(ProcedureRelationId, function));
        }
    }

    const Oid owner = GetSysCacheOid1(RELOID, Anum_pg_class_relowner, ObjectIdGetDatum(sequence));
    List *fed = NIL;
    foreach_ptr(Column, column, columns) {
        if (column->owner == owner ||
            pg_class_aclcheck(sequence, column->owner, ACL_USAGE | ACL_UPDATE) == ACLCHECK_OK)
            fed = lappend(fed, column);
    }
    return fed;
}

// Null if there is no holder, or it has just been dropped.
Node *default_in(const ObjectAddress &holder)
{
    Node *expression = nullptr;
    if (holder.classId == AttrDefaultRelationId)
        for_each_row(AttrDefaultRelationId, AttrDefaultOidIndexId, Anum_pg_attrdef_oid,
                     holder.objectId, [&](HeapTuple row, TupleDesc descriptor) {
                         expression = node_in(row, descriptor, Anum_pg_attrdef_adbin);
                     });
    else if (holder.classId == TypeRelationId)
        for_each_row(TypeRelationId, TypeOidIndexId, Anum_pg_type_oid, holder.objectId,
                     [&](HeapTuple row, TupleDesc descriptor) {
                         expression = node_in(row, descriptor, Anum_pg_type_typdefaultbin);
                     });
    return expression;
}

// The column of a foreign key that references the given one, or InvalidAttrNumber.
AttrNumber referencing_column(HeapTuple constraint, Oid table, AttrNumber number)
{
    const auto *form = reinterpret_cast<Form_pg_constraint>(GETSTRUCT(constraint));
    if (form->contype != CONSTRAINT_FOREIGN || form->confrelid != table)
        return InvalidAttrNumber;
    int count = 0;
    std::array<AttrNumber, INDEX_MAX_KEYS> from{};
    std::array<AttrNumber, INDEX_MAX_KEYS> to{};
    foreign_key_columns(constraint, count, from.data(), to.data());
    const auto index = std::find(to.begin(), to.begin() + count, number) - to.begin();
    return index < count ? from[index] : AttrNumber{InvalidAttrNumber};
}

} // namespace

ObjectAddress owning_column(Oid sequence)
{
    ObjectAddress column{RelationRelationId, InvalidOid, 0};
    if (get_rel_relkind(sequence) == RELKIND_SEQUENCE &&
        !sequenceIsOwned(sequence, DEPENDENCY_AUTO, &column.objectId, &column.objectSubId))
        sequenceIsOwned(sequence, DEPENDENCY_INTERNAL, &column.objectId, &column.objectSubId);
    return column;
}

bool is_key_type(Oid type)
{
    const Oid base = getBaseType(type);
    return base == INT2OID || base == INT4OID || base == INT8OID || base == NUMERICOID;
}

List *tables_using(Oid catalog, Oid object)
{
    List *tables = NIL;
    foreach_ptr(const Column, column, columns_using(catalog, object)) {
        if (column->is_table() && !column->is_temporary)
            tables = lappend_oid(tables, column->attribute.attrelid);
    }
    return tables;
}

List *key_tables(Oid sequence)
{
    List *tables = NIL;
    for_each_key_column(sequence, [&](Oid table, AttrNumber number, bool has_same_owner) {
        if (has_same_owner)
            tables = lappend_oid(tables, table);
    });
    return tables;
}

std::optional<int64> highest_key(Oid sequence, const char *next_step)
{
    std::optional<int64> highest;
    for_each_key_column(sequence, [&](Oid table, AttrNumber number, bool has_same_owner) {
        if (has_same_owner)
            highest = std::max(highest, highest_in(table, number));
        else
            warn_not_read(table, number, sequence, next_step);
    });
    return highest;
}

bool is_draw(const FuncExpr &call, Oid sequence)
{
    if (call.funcid != F_NEXTVAL && !is_segment_function(call.funcid))
        return false;
    if (call.args == NIL)
        return is_shared_sequence(sequence);
    foreach_ptr(Node, given, call.args) {
        if (IsA(given, NamedArgExpr))
            given = reinterpret_cast<Node *>(castNode(NamedArgExpr, given)->arg);
        if (IsA(given, Const) && castNode(Const, given)->consttype == REGCLASSOID)
            return DatumGetObjectId(castNode(Const, given)->constvalue) == sequence;
    }
    return true; // a name that is looked up at each call, in the default of the owning column
}

List *fed_columns(Oid sequence)
{
    List *columns = NIL;
    List *partitions = NIL;
    foreach_ptr(const Column, column, columns_fed_by(sequence)) {
        const auto [table, number] = column->place();
        List *&list = get_rel_relispartition(table) ? partitions : columns;
        list = lappend(list, new (palloc(sizeof(FedColumn)))
                                 FedColumn{table, number, default_in(column->holder)});
    }
    return list_concat(columns, partitions);
}

bool gets_plain_values(const FedColumn &column, Oid sequence)
{
    if (column.expression == nullptr) {
        const Column *owner = Column::at({RelationRelationId, column.table, column.number});
        return owner != nullptr && !owner->attribute.atthasdef;
    }
    Node *node = strip_implicit_coercions(column.expression);
    while (IsA(node, FuncExpr) && castNode(FuncExpr, node)->funcformat == COERCE_EXPLICIT_CAST)
        node = static_cast<Node *>(linitial(castNode(FuncExpr, node)->args));
    return IsA(node, FuncExpr) && is_draw(*castNode(FuncExpr, node), sequence);
}

bool has_segment_default(Oid sequence)
{
    bool found = false;
    foreach_ptr(const Column, column, columns_fed_by(sequence)) {
        if (!found && OidIsValid(column->holder.objectId))
            for_each_link(column->holder, Towards::referenced,
                          [&](const ObjectAddress &other, char) {
                              found |= other.classId == ProcedureRelationId &&
                                       is_segment_function(other.objectId);
                          });
    }
    return found;
}

List *next_columns(Oid table, AttrNumber number)
{
    List *columns = NIL;
    const auto add = [&](const NextColumn &column) {
        if (column.number != InvalidAttrNumber)
            columns = lappend(columns, new (palloc(sizeof column)) NextColumn(column));
    };

    for_each_link({RelationRelationId, table, number}, Towards::dependents,
                  [&](const ObjectAddress &other, char type) {
                      if (other.classId != ConstraintRelationId || type != DEPENDENCY_NORMAL)
                          return;
                      if (HeapTuple row =
                              SearchSysCacheCopy1(CONSTROID, ObjectIdGetDatum(other.objectId))) {
                          const auto *key = reinterpret_cast<Form_pg_constraint>(GETSTRUCT(row));
                          add({key->conrelid, referencing_column(row, table, number),
                               OidIsValid(key->conparentid) && get_rel_relispartition(key->conrelid)
                                   ? NextColumn::references_as_partition
                                   : NextColumn::references});
                      }
                  });

    if (const char *name = get_attname(table, number, true))
        for_each_row(InheritsRelationId, InheritsParentIndexId, Anum_pg_inherits_inhparent, table,
                     [&](HeapTuple row, TupleDesc) {
                         const Oid child =
                             reinterpret_cast<Form_pg_inherits>(GETSTRUCT(row))->inhrelid;
                         add({child, get_attnum(child, name), NextColumn::inherits});
                     });
    return columns;
}

List *checks_of(Oid catalog, Oid object)
{
    const bool is_domain = catalog == TypeRelationId;
    List *conditions = NIL;
    for_each_row(ConstraintRelationId,
                 is_domain ? ConstraintTypidIndexId : ConstraintRelidTypidNameIndexId,
                 is_domain ? Anum_pg_constraint_contypid : Anum_pg_constraint_conrelid, object,
                 [&](HeapTuple row, TupleDesc descriptor) {
                     if (Node *condition = node_in(row, descriptor, Anum_pg_constraint_conbin))
                         conditions = lappend(conditions, condition);
                 });
    return conditions;
}

SQL_FUNCTION(next_columns)
{
    begin_table(fcinfo);
    const Oid table = PG_GETARG_OID(0);
    const AttrNumber number = get_attnum(table, NameStr(*PG_GETARG_NAME(1)));
    foreach_ptr(const NextColumn, next,
                number != InvalidAttrNumber ? next_columns(table, number) : NIL) {
        if (const Column *column = Column::at({RelationRelationId, next->table, next->number}))
            Row{}
                .add(ObjectIdGetDatum(next->table))
                .add(NameGetDatum(&column->attribute.attname))
                .append_to_table(fcinfo);
    }
    return 0;
}

SQL_FUNCTION(columns_using)
{
    begin_table(fcinfo);
    foreach_ptr(const Column, column, columns_using(PG_GETARG_OID(0), PG_GETARG_OID(1))) {
        const bool has_holder = OidIsValid(column->holder.objectId);
        Row{}
            .add(ObjectIdGetDatum(column->attribute.attrelid))
            .add(NameGetDatum(&column->attribute.attname))
            .add(ObjectIdGetDatum(column->attribute.atttypid))
            .add(ObjectIdGetDatum(column->holder.classId), has_holder)
            .add(ObjectIdGetDatum(column->holder.objectId), has_holder)
            .append_to_table(fcinfo);
    }
    return 0;
}

// The links of columns_using(), followed from the column.
SQL_FUNCTION(column_sequences)
{
    begin_table(fcinfo);
    const Oid table = PG_GETARG_OID(0);
    const ObjectAddress address{RelationRelationId, table,
                                get_attnum(table, NameStr(*PG_GETARG_NAME(1)))};
    const Column *column = Column::at(address);
    if (column == nullptr)
        return 0;

    const auto add_if_sequence = [&](const ObjectAddress &other, char type) {
        if (other.classId == RelationRelationId &&
            get_rel_relkind(other.objectId) == RELKIND_SEQUENCE)
            Row{}
                .add(ObjectIdGetDatum(other.objectId))
                .add(CharGetDatum(type))
                .append_to_table(fcinfo);
    };
    for_each_link(address, Towards::dependents, [&](const ObjectAddress &other, char type) {
        add_if_sequence(other, type);
        if (type == DEPENDENCY_AUTO && column->has_default_in(other.classId))
            for_each_link(other, Towards::referenced, add_if_sequence);
    });
    if (column->has_default_in(TypeRelationId))
        for_each_link({TypeRelationId, column->attribute.atttypid, 0}, Towards::referenced,
                      add_if_sequence);
    return 0;
}

} // namespace snowflake
