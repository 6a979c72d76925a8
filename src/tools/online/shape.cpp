#include "tools/online/shape.h"

namespace snowflake
{
namespace
{

// A domain's constraints need no second check, since the narrow row has passed them.
Node *without_domains(Node *node, void *context)
{
    if (node == nullptr)
        return nullptr;
    node = expression_tree_mutator(node, tree_callback(without_domains), context);
    if (IsA(node, CoerceToDomain)) {
        const auto *cast = castNode(CoerceToDomain, node);
        node = reinterpret_cast<Node *>(makeRelabelType(cast->arg, cast->resulttype,
                                                        cast->resulttypmod, cast->resultcollid,
                                                        COERCE_IMPLICIT_CAST));
    }
    if (IsA(node, Var)) {
        auto *column = castNode(Var, node);
        column->vartype = getBaseTypeAndTypmod(column->vartype, &column->vartypmod);
    } else if (IsA(node, Const)) {
        auto *literal = castNode(Const, node);
        literal->consttype = getBaseTypeAndTypmod(literal->consttype, &literal->consttypmod);
    } else if (IsA(node, RelabelType)) {
        auto *cast = castNode(RelabelType, node);
        cast->resulttype = getBaseTypeAndTypmod(cast->resulttype, &cast->resulttypmod);
    }
    return node;
}

// The relation cache has an index's expressions only simplified, which would run their functions.
List *stored_expressions(Relation index, AttrNumber column)
{
    bool is_null = false;
    const Datum stored = SysCacheGetAttr(INDEXRELID, index->rd_indextuple, column, &is_null);
    if (is_null)
        return NIL;
    Node *tree =
        without_domains(static_cast<Node *>(stringToNode(TextDatumGetCString(stored))), {});
    return IsA(tree, List) ? castNode(List, tree)
                           : make_ands_implicit(reinterpret_cast<Expr *>(tree));
}

const char *options_text(Datum options)
{
    return options != 0 ? OidOutputFunctionCall(F_ARRAY_OUT, options) : "{}";
}

// The shape leaves out uniqueness and exclusion, which change nothing in an index's pages.
IndexShape *shape_of_index(Oid relid)
{
    Relation index = index_open(relid, AccessShareLock);
    auto *shape = static_cast<IndexShape *>(palloc0(sizeof(IndexShape)));
    shape->index = relid;
    shape->name = pstrdup(RelationGetRelationName(index));
    shape->tablespace = index->rd_rel->reltablespace;
    shape->options = options_of(relid);

    IndexInfo *info = shape->info = makeNode(IndexInfo);
    info->ii_Am = index->rd_rel->relam;
    info->ii_NumIndexAttrs = index->rd_index->indnatts;
    info->ii_NumIndexKeyAttrs = index->rd_index->indnkeyatts;
    info->ii_Expressions = stored_expressions(index, Anum_pg_index_indexprs);
    info->ii_Predicate = stored_expressions(index, Anum_pg_index_indpred);

    StringInfo signature = makeStringInfo();
    appendStringInfo(signature, "%u %u %s %s %s", info->ii_Am, shape->tablespace,
                     options_text(shape->options), nodeToString(info->ii_Expressions),
                     nodeToString(info->ii_Predicate));
    for (int place = 0; place < info->ii_NumIndexAttrs; ++place) {
        info->ii_IndexAttrNumbers[place] = index->rd_index->indkey.values[place];
        appendStringInfo(signature, ", %d", info->ii_IndexAttrNumbers[place]);
        if (place >= info->ii_NumIndexKeyAttrs)
            continue;
        shape->collations[place] = index->rd_indcollation[place];
        shape->classes[place] = get_index_column_opclass(relid, place + 1);
        shape->orders[place] = index->rd_indoption[place];
        shape->class_options[place] = get_attoptions(relid, static_cast<int16>(place + 1));
        appendStringInfo(signature, " %u %u %d %s", shape->collations[place], shape->classes[place],
                         shape->orders[place], options_text(shape->class_options[place]));
    }
    shape->signature = signature->data;
    index_close(index, AccessShareLock);
    return shape;
}

int by_signature(const ListCell *left, const ListCell *right)
{
    return strcmp(static_cast<const IndexShape *>(lfirst(left))->signature,
                  static_cast<const IndexShape *>(lfirst(right))->signature);
}

bool exists(CacheId cache, Oid object)
{
    return SearchSysCacheExists1(cache, ObjectIdGetDatum(object));
}

bool is_dropped_function(Oid function, void *)
{
    return !exists(PROCOID, function);
}

bool names_dropped_object(const Const &literal)
{
    const Oid object = DatumGetObjectId(literal.constvalue);
    if (literal.constisnull)
        return false;
    if (literal.consttype == REGPROCOID || literal.consttype == REGPROCEDUREOID)
        return !exists(PROCOID, object);
    return (literal.consttype == REGCLASSOID && !exists(RELOID, object)) ||
           (literal.consttype == REGTYPEOID && !exists(TYPEOID, object));
}

// A table's row type outlasts the rollback, but is narrow again.
bool is_table_row(Oid type)
{
    const Oid element = get_base_element_type(type);
    const Oid relation = get_typ_typrelid(getBaseType(OidIsValid(element) ? element : type));
    return OidIsValid(relation) && get_rel_relkind(relation) != RELKIND_COMPOSITE_TYPE;
}

bool needs_the_plan(Node *node, void *context)
{
    if (node == nullptr)
        return false;
    if (!IsA(node, List)) {
        const Oid type = exprType(node);
        if (!exists(TYPEOID, type) || is_table_row(type) ||
            check_functions_in_node(node, is_dropped_function, nullptr) ||
            (IsA(node, Const) && names_dropped_object(*castNode(Const, node))))
            return true;
    }
    return expression_tree_walker(node, tree_callback(needs_the_plan), context);
}

// PostgreSQL's own give a bigint what they gave an integer, unless they go by its bits.
bool note_function(Oid function, void *functions)
{
    constexpr std::array<Oid, 4> by_bits{F_INT8SHL, F_INT8SHR, F_INT8SEND, F_TO_HEX_INT8};
    List *&list = *static_cast<List **>(functions);
    if (function >= FirstNormalObjectId || std::count(by_bits.begin(), by_bits.end(), function) > 0)
        list = list_append_unique_oid(list, function);
    return false;
}

bool note_functions(Node *node, void *functions)
{
    return node != nullptr &&
           (check_functions_in_node(node, note_function, functions) ||
            expression_tree_walker(node, tree_callback(note_functions), functions));
}

// Calls visit(row, constraint, condition) for each valid check whose `column` has the value
// `object`.
template <typename Visit>
void for_each_check(AttrNumber column, Oid index, Oid object, Visit visit)
{
    Relation catalog = table_open(ConstraintRelationId, AccessShareLock);
    ScanKeyData key;
    ScanKeyInit(&key, column, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(object));
    SysScanDesc scan = systable_beginscan(catalog, index, true, nullptr, 1, &key);
    while (HeapTuple row = systable_getnext(scan)) {
        const auto *constraint = reinterpret_cast<Form_pg_constraint>(GETSTRUCT(row));
        if (constraint->contype != CONSTRAINT_CHECK || !constraint->convalidated)
            continue;
        bool is_null = false;
        const Datum stored =
            heap_getattr(row, Anum_pg_constraint_conbin, catalog->rd_att, &is_null);
        visit(row, *constraint, static_cast<Node *>(stringToNode(TextDatumGetCString(stored))));
    }
    systable_endscan(scan);
    table_close(catalog, AccessShareLock);
}

void note_domain_functions(Oid type, List *&functions)
{
    for (; OidIsValid(type);
         type = GetSysCacheOid1(TYPEOID, Anum_pg_type_typbasetype, ObjectIdGetDatum(type)))
        for_each_check(Anum_pg_constraint_contypid, ConstraintTypidIndexId, type,
                       [&](HeapTuple, const FormData_pg_constraint &, Node *condition) {
                           note_functions(condition, &functions);
                       });
}

} // namespace

Datum options_of(Oid relid)
{
    HeapTuple row = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));
    bool is_null = false;
    const Datum options = SysCacheGetAttr(RELOID, row, Anum_pg_class_reloptions, &is_null);
    return is_null ? 0 : PointerGetDatum(PG_DETOAST_DATUM(options));
}

TupleDesc with_base_types(TupleDesc columns)
{
    columns = CreateTupleDescCopyConstr(columns);
    for (int index = 0; index < columns->natts; ++index)
        if (Form_pg_attribute column = TupleDescAttr(columns, index); !column->attisdropped)
            column->atttypid = getBaseTypeAndTypmod(column->atttypid, &column->atttypmod);
    return columns;
}

Node *formula_of(Relation relation, int attnum, int copied_columns)
{
    const FormData_pg_attribute *column = TupleDescAttr(relation->rd_att, attnum - 1);
    const bool is_stored =
        column->attgenerated == '\0' || column->attgenerated == ATTRIBUTE_GENERATED_STORED;
    return attnum > copied_columns && column->atthasdef && is_stored
               ? build_column_default(relation, attnum)
               : nullptr;
}

List *new_checks_of(Relation relation)
{
    List *checks = NIL;
    const auto add = [&](HeapTuple row, const FormData_pg_constraint &constraint, Node *condition) {
        if (TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(row->t_data)))
            checks = lappend(checks, new (palloc(sizeof(Check)))
                                         Check{pstrdup(NameStr(constraint.conname)),
                                               without_virtual_columns(condition, relation)});
    };
    for_each_check(Anum_pg_constraint_conrelid, ConstraintRelidTypidNameIndexId, relation->rd_id,
                   add);
    return checks;
}

Shape *shape_of(Relation relation, int copied_columns)
{
    auto *shape = static_cast<Shape *>(palloc0(sizeof(Shape)));
    shape->form = *relation->rd_rel;
    shape->options = options_of(relation->rd_id);
    shape->columns = with_base_types(relation->rd_att);
    shape->formulas = static_cast<Node **>(palloc0(shape->columns->natts * sizeof(Node *)));

    StringInfo signature = makeStringInfo();
    appendStringInfo(signature, "%u %u %u %c", shape->form.relowner, shape->form.relam,
                     shape->form.reltablespace, shape->form.relpersistence);
    for (int index = 0; index < shape->columns->natts; ++index) {
        const FormData_pg_attribute *column = TupleDescAttr(shape->columns, index);
        appendStringInfoChar(signature, ',');
        if (column->attisdropped)
            continue;
        appendStringInfo(signature, " %u %d %u %c %d", column->atttypid, column->atttypmod,
                         column->attcollation, column->attstorage, column->attcompression);
        shape->formulas[index] =
            without_domains(formula_of(relation, index + 1, copied_columns), {});
        if (shape->formulas[index] != nullptr)
            appendStringInfo(signature, " %d %s", column->attnotnull,
                             nodeToString(shape->formulas[index]));
    }
    shape->signature = signature->data;

    shape->checks = new_checks_of(relation);
    foreach_ptr(Check, check, shape->checks)
        check->condition = without_domains(check->condition, {});
    const List *indexes = RelationGetIndexList(relation);
    foreach_oid(index, indexes)
        shape->indexes = lappend(shape->indexes, shape_of_index(index));
    list_sort(shape->indexes, by_signature);
    return shape;
}

IndexShape *index_like(const List *indexes, const IndexShape &wanted)
{
    foreach_ptr(IndexShape, index, indexes)
        if (strcmp(index->signature, wanted.signature) == 0)
            return index;
    return nullptr;
}

JudgedFunctions judged_functions(Relation relation)
{
    List *expressions = NIL;
    Bitmapset *columns = nullptr;
    const auto add_columns = [&](const AttrNumber *numbers, int count) {
        for (int place = 0; place < count; ++place)
            columns = bms_add_member(columns, numbers[place] - FirstLowInvalidHeapAttributeNumber);
    };

    const TupleConstr *constraints = relation->rd_att->constr;
    for (int index = 0; constraints != nullptr && index < constraints->num_check; ++index)
        if (constraints->check[index].ccvalid)
            expressions = lappend(expressions, stringToNode(constraints->check[index].ccbin));
    const List *indexes = RelationGetIndexList(relation);
    foreach_oid(relid, indexes) {
        Relation index = index_open(relid, AccessShareLock);
        if (const FormData_pg_index &keys = *index->rd_index;
            keys.indisunique || keys.indisexclusion) {
            add_columns(keys.indkey.values, keys.indnkeyatts);
            expressions =
                list_concat(expressions, stored_expressions(index, Anum_pg_index_indexprs));
            expressions =
                list_concat(expressions, stored_expressions(index, Anum_pg_index_indpred));
        }
        index_close(index, AccessShareLock);
    }
    const List *foreign_keys = RelationGetFKeyList(relation);
    foreach_ptr(ForeignKeyCacheInfo, key, foreign_keys)
        add_columns(key->conkey, key->nkeys);
    pull_varattnos(reinterpret_cast<Node *>(expressions), 1, &columns);

    JudgedFunctions functions{};
    note_functions(reinterpret_cast<Node *>(expressions), &functions.by_table);
    for (int attnum = 1; attnum <= relation->rd_att->natts; ++attnum) {
        const FormData_pg_attribute *column = TupleDescAttr(relation->rd_att, attnum - 1);
        const bool is_domain = get_typtype(column->atttypid) == TYPTYPE_DOMAIN;
        if (is_domain)
            note_domain_functions(column->atttypid, functions.by_others);
        if (column->attgenerated != '\0' && column->atthasdef &&
            (is_domain || bms_is_member(attnum - FirstLowInvalidHeapAttributeNumber, columns)))
            note_functions(build_column_default(relation, attnum), &functions.by_others);
    }
    return functions;
}

const char *obstacle_to_building(const Shape &shape)
{
    if (shape.form.relpersistence == RELPERSISTENCE_TEMP)
        return "it is temporary";
    for (int index = 0; index < shape.columns->natts; ++index) {
        const FormData_pg_attribute *column = TupleDescAttr(shape.columns, index);
        if (!column->attisdropped && !exists(TYPEOID, column->atttypid))
            return psprintf("the type of its column %s is made again",
                            quote_identifier(NameStr(column->attname)));
    }

    const auto uses = [](const char *user) {
        return psprintf("%s uses a table's whole row, or something that is made again", user);
    };
    for (int index = 0; index < shape.columns->natts; ++index)
        if (needs_the_plan(shape.formulas[index], {}))
            return uses(
                psprintf("its column %s",
                         quote_identifier(NameStr(TupleDescAttr(shape.columns, index)->attname))));
    foreach_ptr(Check, check, shape.checks)
        if (needs_the_plan(check->condition, {}))
            return uses(psprintf("its constraint %s", quote_identifier(check->name)));
    foreach_ptr(IndexShape, index, shape.indexes)
        if (needs_the_plan(reinterpret_cast<Node *>(index->info->ii_Expressions), {}) ||
            needs_the_plan(reinterpret_cast<Node *>(index->info->ii_Predicate), {}))
            return uses(psprintf("its index %s", quote_identifier(index->name)));
    return nullptr;
}

} // namespace snowflake
