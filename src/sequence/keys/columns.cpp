#include "sequence/keys/columns.h"

#include "pg/catalog.h"
#include "pg/function.h"
#include "pg/spi.h"
#include "sequence/cluster.h"
#include "sequence/keys/catalogs.h"
#include "sequence/keys/chunks.h"
#include "sequence/keys/defaults.h"
#include "sequence/keys/indexes.h"

namespace snowflake
{
namespace
{

struct Column {
    FormData_pg_attribute attribute;
    char kind; // these four are its relation's
    bool is_temporary;
    bool has_children;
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
        auto *found =
            new (palloc(sizeof(Column))) Column{{},
                                                form->relkind,
                                                form->relpersistence == RELPERSISTENCE_TEMP,
                                                form->relhassubclass,
                                                form->relowner,
                                                {}};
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

    const auto add_columns_of = [&](const ObjectAddress &holder, char) {
        if (holder.classId != AttrDefaultRelationId && holder.classId != TypeRelationId)
            return;
        // A default depends on its column, and a column on its domain.
        const bool is_domain = holder.classId == TypeRelationId;
        for_each_link(holder, is_domain ? Towards::dependents : Towards::referenced,
                      [&](const ObjectAddress &other, char type) {
                          Column *column = Column::at(other);
                          if (column == nullptr || (!is_domain && type != DEPENDENCY_AUTO) ||
                              !column->has_default_in(holder.classId) || !column->takes_rows() ||
                              column->is_temporary || is_chunk(other.objectId))
                              return;
                          column->holder = holder;
                          columns = lappend(columns, column);
                          if (owner != nullptr && owner->place() == column->place())
                              owner = nullptr;
                      });
    };
    for_each_link({catalog, object, 0}, Towards::dependents, add_columns_of);
    foreach_ptr(const ObjectAddress, holder,
                catalog == RelationRelationId ? defaults_naming_by_text(object) : NIL)
        add_columns_of(*holder, DEPENDENCY_NORMAL);

    if (owner != nullptr)
        columns = lappend(columns, owner);
    list_sort(columns, [](const ListCell *a, const ListCell *b) {
        const auto left = static_cast<Column *>(lfirst(a))->place();
        const auto right = static_cast<Column *>(lfirst(b))->place();
        return (left > right) - (left < right);
    });
    return columns;
}

// In the order of the tables' OIDs.
List *key_columns(Oid sequence)
{
    List *keys = NIL;
    foreach_ptr(Column, column,
                get_rel_relkind(sequence) == RELKIND_SEQUENCE
                    ? columns_using(RelationRelationId, sequence)
                    : NIL) {
        if (column->is_table() && !column->is_temporary && is_key_type(column->attribute.atttypid))
            keys = lappend(keys, column);
    }
    return keys;
}

bool hides_rows(Oid table)
{
    return check_enable_rls(table, InvalidOid, true) == RLS_ENABLED;
}

// Whether the table has others below it, and a query would find just what their indexes have. Citus
// and TimescaleDB keep rows elsewhere.
bool is_open_tree(const Column &key)
{
    const Oid table = key.attribute.attrelid;
    bool is_missing = false;
    return key.has_children && cluster_hooks == nullptr && !is_hypertable(table) &&
           pg_class_aclcheck_ext(table, GetUserId(), ACL_SELECT, &is_missing) == ACLCHECK_OK &&
           may_use_schema(get_rel_namespace(table), GetUserId()) && !hides_rows(table);
}

// Whether the search of a parent in `keys` finds all that this column holds.
bool is_read_with_parent(const Column &key, const ColumnMap<bool> &keys)
{
    const auto [table, number] = key.place();
    foreach_ptr(const NextColumn, parent, parent_columns(table, number)) {
        if (!parent->is_detaching && keys.find(parent->table, parent->number) != nullptr &&
            !hides_rows(parent->table))
            return true;
    }
    return false;
}

// The tables below the column's count too.
std::optional<int64> highest_in(const Column &key, int64 at_most)
{
    const auto [table, number] = key.place();
    LockRelationOid(table, AccessShareLock);
    if (!OidIsValid(get_atttype(table, number))) // dropped while we waited
        return std::nullopt;

    const char *name = get_attname(table, number, false);
    if (is_open_tree(key)) {
        if (const IndexEnd end = read_index_ends(table, name, at_most, AccessShareLock);
            end.is_read)
            return end.key;
    }
    // A numeric column can hold values that no sequence could give again.
    const List *rows = select_rows(psprintf(R"(
        SELECT max(key)::bigint FROM (SELECT %s FROM %s) keys (key)
        WHERE key <= %lld HAVING max(key) >= -9223372036854775808)",
                                            quote_identifier(name), stable_name(table),
                                            static_cast<long long>(at_most)));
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

bool may_draw_from(Oid sequence, Oid role)
{
    bool is_missing = false;
    return role == relation_owner(sequence) ||
           pg_class_aclcheck_ext(sequence, role, ACL_USAGE | ACL_UPDATE, &is_missing) ==
               ACLCHECK_OK;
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

    List *fed = NIL;
    foreach_ptr(Column, column, columns) {
        if (may_draw_from(sequence, column->owner))
            fed = lappend(fed, column);
    }
    return fed;
}

// The object that holds a column's default: a row of pg_attrdef, or else its domain.
ObjectAddress holder_of(const Column &column)
{
    ObjectAddress holder{};
    if (column.has_default_in(TypeRelationId) && column.attribute.atttypid >= FirstNormalObjectId)
        holder = {TypeRelationId, column.attribute.atttypid, 0};
    else if (column.has_default_in(AttrDefaultRelationId))
        for_each_row(AttrDefaultRelationId, AttrDefaultIndexId, Anum_pg_attrdef_adrelid,
                     column.attribute.attrelid, [&](HeapTuple row, TupleDesc) {
                         const auto *form = reinterpret_cast<Form_pg_attrdef>(GETSTRUCT(row));
                         if (form->adnum == column.attribute.attnum)
                             holder = {AttrDefaultRelationId, form->oid, 0};
                     });
    return holder;
}

// Calls visit(sequence, type of link) for the links of columns_using(), followed from the column.
template <typename Visit>
void for_each_sequence_of(const Column &column, Visit visit)
{
    const auto [table, number] = column.place();
    for_each_link({RelationRelationId, table, number}, Towards::dependents,
                  [&](const ObjectAddress &other, char type) {
                      if (is_sequence(other))
                          visit(other.objectId, type);
                  });
    foreach_oid(sequence, sequences_in_default(holder_of(column)))
        visit(sequence, DEPENDENCY_NORMAL);
}

template <typename Test>
bool default_calls(const ObjectAddress &holder, Test test)
{
    bool found = false;
    if (OidIsValid(holder.objectId))
        for_each_link(holder, Towards::referenced, [&](const ObjectAddress &other, char) {
            found |= other.classId == ProcedureRelationId && test(other.objectId);
        });
    return found;
}

// Whether a column only owns the sequence, and its default draws from somewhere else.
bool draws_elsewhere(const Column &column)
{
    if (OidIsValid(column.holder.objectId) || !column.attribute.atthasdef)
        return false;
    const ObjectAddress holder = holder_of(column);
    return sequences_in_default(holder) != NIL || default_calls(holder, [](Oid function) {
               return is_own_object(ProcedureRelationId, function);
           });
}

FedColumn *as_fed(const Column &column, Oid sequence)
{
    const auto [table, number] = column.place();
    return new (palloc(sizeof(FedColumn))) FedColumn{
        table, number, default_in(column.holder), default_calls(column.holder, is_segment_function),
        may_draw_from(sequence, column.owner)};
}

// The columns that are inherited come last.
List *as_fed(const List *columns, Oid sequence)
{
    List *tops = NIL;
    List *children = NIL;
    foreach_ptr(const Column, column, columns) {
        List *&list = column->attribute.attinhcount > 0 ? children : tops;
        list = lappend(list, as_fed(*column, sequence));
    }
    return list_concat(tops, children);
}

// The column at the other end of a foreign key from the given one, or InvalidAttrNumber.
AttrNumber other_end(HeapTuple constraint, Oid table, AttrNumber number, Towards towards)
{
    const auto *form = reinterpret_cast<Form_pg_constraint>(GETSTRUCT(constraint));
    const bool is_referenced = towards == Towards::dependents;
    if (form->contype != CONSTRAINT_FOREIGN ||
        (is_referenced ? form->confrelid : form->conrelid) != table)
        return InvalidAttrNumber;
    int count = 0;
    std::array<AttrNumber, INDEX_MAX_KEYS> from{};
    std::array<AttrNumber, INDEX_MAX_KEYS> to{};
    foreign_key_columns(constraint, count, from.data(), to.data());
    if (is_referenced)
        std::swap(from, to);
    const auto index = std::find(from.begin(), from.begin() + count, number) - from.begin();
    return index < count ? to[index] : AttrNumber{InvalidAttrNumber};
}

List *with_column(List *columns, const NextColumn &column)
{
    return column.number == InvalidAttrNumber || is_chunk(column.table)
               ? columns
               : lappend(columns, new (palloc(sizeof column)) NextColumn(column));
}

bool is_in_primary_key(Oid table, AttrNumber number)
{
    bool found = false;
    for_each_row(IndexRelationId, IndexIndrelidIndexId, Anum_pg_index_indrelid, table,
                 [&](HeapTuple row, TupleDesc) {
                     const auto *index = reinterpret_cast<Form_pg_index>(GETSTRUCT(row));
                     const int16 *keys = index->indkey.values;
                     found |= index->indisprimary &&
                              std::count(keys, keys + index->indnkeyatts, number) > 0;
                 });
    return found;
}

// A parent may leave the primary keys to its children.
bool is_counter(Oid table, AttrNumber number)
{
    check_stack_depth();
    if (is_in_primary_key(table, number))
        return false;
    foreach_ptr(const NextColumn, next, next_columns(table, number)) {
        if (next->link == NextColumn::inherits && !is_counter(next->table, next->number))
            return false;
    }
    return true;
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
    const Oid owner = relation_owner(sequence);
    List *tables = NIL;
    foreach_ptr(const Column, key, key_columns(sequence)) {
        if (key->owner == owner)
            tables = lappend_oid(tables, key->attribute.attrelid);
    }
    return tables;
}

// Children come last, so that one which has left its parent by then is read on its own.
std::optional<int64> highest_key(Oid sequence, const char *next_step, int64 at_most)
{
    const Oid owner = relation_owner(sequence);
    std::optional<int64> highest;
    ColumnMap<bool> keys;
    List *children = NIL;
    foreach_ptr(Column, key, key_columns(sequence)) {
        const auto [table, number] = key->place();
        if (key->owner != owner) {
            if (next_step != nullptr)
                warn_not_read(table, number, sequence, next_step);
            continue;
        }
        keys.add(table, number);
        if (key->attribute.attinhcount > 0)
            children = lappend(children, key);
        else
            highest = std::max(highest, highest_in(*key, at_most));
    }
    // A child can leave while we wait for a parent that is itself a child. So the last round must
    // be one that reads nothing.
    for (bool has_read = true; std::exchange(has_read, false);) {
        const List *unread = std::exchange(children, NIL);
        foreach_ptr(Column, key, unread) {
            if (is_read_with_parent(*key, keys)) {
                children = lappend(children, key);
            } else {
                highest = std::max(highest, highest_in(*key, at_most));
                has_read = true;
            }
        }
    }
    return highest;
}

void prepare_highest_key(Oid sequence)
{
    const Oid owner = relation_owner(sequence);
    foreach_ptr(const Column, key, key_columns(sequence)) {
        if (key->owner == owner && key->attribute.attinhcount == 0 && is_open_tree(*key))
            read_index_ends(key->attribute.attrelid, NameStr(key->attribute.attname), INT64_MAX,
                            NoLock);
    }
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
    return as_fed(columns_fed_by(sequence), sequence);
}

List *all_fed_columns(Oid sequence)
{
    List *columns = NIL;
    foreach_ptr(Column, column, columns_using(RelationRelationId, sequence)) {
        if (!draws_elsewhere(*column))
            columns = lappend(columns, column);
    }
    return as_fed(columns, sequence);
}

List *column_sequences(Oid table, AttrNumber number)
{
    List *sequences = NIL;
    if (const Column *column = Column::at({RelationRelationId, table, number}))
        for_each_sequence_of(*column, [&](Oid sequence, char) {
            sequences = list_append_unique_oid(sequences, sequence);
        });
    return sequences;
}

FedColumn *fed_column(Oid table, AttrNumber number, Oid sequence)
{
    Column *column = Column::at({RelationRelationId, table, number});
    if (column == nullptr)
        return nullptr;
    if (const ObjectAddress holder = holder_of(*column);
        list_member_oid(sequences_in_default(holder), sequence))
        column->holder = holder;
    return draws_elsewhere(*column) ? nullptr : as_fed(*column, sequence);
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

bool feeds_primary_key(Oid sequence)
{
    if (const ObjectAddress owning = owning_column(sequence);
        OidIsValid(owning.objectId) &&
        is_counter(owning.objectId, static_cast<AttrNumber>(owning.objectSubId)))
        return false;

    bool has_key = false;
    bool has_counter = false;
    foreach_ptr(const FedColumn, column, all_fed_columns(sequence)) {
        if (!column->may_draw)
            continue;
        const Oid type = get_atttype(column->table, column->number);
        if (OidIsValid(type) && getBaseType(type) == INT8OID && !column->has_segment_default &&
            gets_plain_values(*column, sequence) &&
            is_in_primary_key(column->table, column->number)) {
            if (has_privs_of_role(relation_owner(column->table), relation_owner(sequence)))
                return true;
            has_key = true;
        } else if (previous_columns(column->table, column->number) == NIL) {
            has_counter |= is_counter(column->table, column->number);
        }
    }
    return has_key && !has_counter;
}

bool has_segment_default(Oid sequence)
{
    foreach_ptr(const Column, column, columns_fed_by(sequence)) {
        if (default_calls(column->holder, is_segment_function))
            return true;
    }
    return false;
}

List *next_columns(Oid table, AttrNumber number)
{
    List *columns = NIL;
    for_each_link(
        {RelationRelationId, table, number}, Towards::dependents,
        [&](const ObjectAddress &other, char type) {
            if (other.classId != ConstraintRelationId || type != DEPENDENCY_NORMAL)
                return;
            if (HeapTuple row = SearchSysCacheCopy1(CONSTROID, ObjectIdGetDatum(other.objectId))) {
                const auto *key = reinterpret_cast<Form_pg_constraint>(GETSTRUCT(row));
                columns = with_column(
                    columns, {key->conrelid, other_end(row, table, number, Towards::dependents),
                              OidIsValid(key->conparentid) && get_rel_relispartition(key->conrelid)
                                  ? NextColumn::references_as_partition
                                  : NextColumn::references});
            }
        });

    if (const char *name = get_attname(table, number, true))
        for_each_row(InheritsRelationId, InheritsParentIndexId, Anum_pg_inherits_inhparent, table,
                     [&](HeapTuple row, TupleDesc) {
                         const auto *child = reinterpret_cast<Form_pg_inherits>(GETSTRUCT(row));
                         columns = with_column(columns,
                                               {child->inhrelid, get_attnum(child->inhrelid, name),
                                                NextColumn::inherits, child->inhdetachpending});
                     });
    return columns;
}

List *previous_columns(Oid table, AttrNumber number)
{
    List *columns = NIL;
    for_each_row(ConstraintRelationId, ConstraintRelidTypidNameIndexId, Anum_pg_constraint_conrelid,
                 table, [&](HeapTuple row, TupleDesc) {
                     const auto *key = reinterpret_cast<Form_pg_constraint>(GETSTRUCT(row));
                     if (!OidIsValid(key->conparentid))
                         columns = with_column(columns,
                                               {key->confrelid,
                                                other_end(row, table, number, Towards::referenced),
                                                NextColumn::references});
                 });
    return list_concat(columns, parent_columns(table, number));
}

List *parent_columns(Oid table, AttrNumber number)
{
    List *columns = NIL;
    if (const char *name = get_attname(table, number, true))
        for_each_row(InheritsRelationId, InheritsRelidSeqnoIndexId, Anum_pg_inherits_inhrelid,
                     table, [&](HeapTuple row, TupleDesc) {
                         const auto *link = reinterpret_cast<Form_pg_inherits>(GETSTRUCT(row));
                         columns = with_column(columns,
                                               {link->inhparent, get_attnum(link->inhparent, name),
                                                NextColumn::inherits, link->inhdetachpending});
                     });
    return columns;
}

List *tables_using_domain(Oid domain)
{
    List *tables = NIL;
    List *domains = lappend_oid(NIL, domain);
    for (int index = 0; index < list_length(domains); ++index)
        for_each_link({TypeRelationId, list_nth_oid(domains, index), 0}, Towards::dependents,
                      [&](const ObjectAddress &other, char) {
                          if (other.classId == TypeRelationId &&
                              get_typtype(other.objectId) == TYPTYPE_DOMAIN)
                              domains = list_append_unique_oid(domains, other.objectId);
                          else if (const Column *column = Column::at(other);
                                   column != nullptr && column->takes_rows() &&
                                   !is_chunk(other.objectId))
                              tables = lappend_oid(tables, other.objectId);
                      });
    list_sort(tables, list_oid_cmp);
    list_deduplicate_oid(tables);
    return tables;
}

List *checks_of(Oid catalog, Oid object)
{
    const bool is_domain = catalog == TypeRelationId;
    List *checks = NIL;
    for_each_row(
        ConstraintRelationId, is_domain ? ConstraintTypidIndexId : ConstraintRelidTypidNameIndexId,
        is_domain ? Anum_pg_constraint_contypid : Anum_pg_constraint_conrelid, object,
        [&](HeapTuple row, TupleDesc descriptor) {
            const auto *form = reinterpret_cast<Form_pg_constraint>(GETSTRUCT(row));
            Node *condition = node_in(row, descriptor, Anum_pg_constraint_conbin);
            if (condition != nullptr && is_enforced(*form))
                checks = lappend(checks, new (palloc(sizeof(StoredCheck))) StoredCheck{
                                             form->conname, condition, form->coninhcount > 0});
        });
    return checks;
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

SQL_FUNCTION(fed_columns)
{
    begin_table(fcinfo);
    foreach_ptr(const Column, column, columns_using(RelationRelationId, PG_GETARG_OID(0))) {
        if (!draws_elsewhere(*column))
            Row{}
                .add(ObjectIdGetDatum(column->attribute.attrelid))
                .add(NameGetDatum(&column->attribute.attname))
                .add(BoolGetDatum(default_calls(column->holder, is_segment_function)))
                .append_to_table(fcinfo);
    }
    return 0;
}

SQL_FUNCTION(column_sequences)
{
    begin_table(fcinfo);
    const Oid table = PG_GETARG_OID(0);
    const AttrNumber number = get_attnum(table, NameStr(*PG_GETARG_NAME(1)));
    if (const Column *column = Column::at({RelationRelationId, table, number}))
        for_each_sequence_of(*column, [&](Oid sequence, char type) {
            Row{}.add(ObjectIdGetDatum(sequence)).add(CharGetDatum(type)).append_to_table(fcinfo);
        });
    return 0;
}

SQL_FUNCTION(feeds_primary_key)
{
    PG_RETURN_BOOL(feeds_primary_key(PG_GETARG_OID(0)));
}

} // namespace snowflake
