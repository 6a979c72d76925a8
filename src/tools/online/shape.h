// The shape of a relation: all that decides which bytes are in its files and in its indexes'.
//
// A shape is read from the catalogs while a plan has run, and outlives that plan's rollback. So it
// has the base type in place of each domain, since the plan's new domains will be gone.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

struct IndexShape {
    Oid index; // the one that it was read from
    const char *name;
    IndexInfo *info;
    Oid tablespace;
    std::array<Oid, INDEX_MAX_KEYS> collations;
    std::array<Oid, INDEX_MAX_KEYS> classes;
    std::array<int16, INDEX_MAX_KEYS> orders;
    std::array<Datum, INDEX_MAX_KEYS> class_options;
    Datum options;
    const char *signature; // equal for two indexes that can exchange their files
};

// A constraint that the plan has made again, and that the wide rows have therefore to pass.
struct Check {
    const char *name;
    Node *condition;
};

struct Shape {
    FormData_pg_class form;
    Datum options;
    TupleDesc columns;
    Node **formulas; // for each column, how it is computed, or null if it is copied
    List *checks;
    List *indexes;         // sorted by their signatures
    const char *signature; // of the table alone
};

// The plan adds a generated column again at the end of its table, and computes it. So the columns
// after the first `copied_columns` have formulas.
Shape *shape_of(Relation relation, int copied_columns);

// How a column is computed, or null.
Node *formula_of(Relation relation, int attnum, int copied_columns);

// The checks that this transaction has validated.
List *new_checks_of(Relation relation);

TupleDesc with_base_types(TupleDesc columns);

// The index among `indexes` that has the signature of `wanted`, or null.
IndexShape *index_like(const List *indexes, const IndexShape &wanted);

// After the rollback: what keeps a shape from being built beside the narrow table, or null.
const char *obstacle_to_building(const Shape &shape);

// The functions whose results a constraint judges, as far as an overload's results could differ.
struct JudgedFunctions {
    List *by_table;  // in checks, and in unique and exclusion indexes
    List *by_others; // in domains' checks, and in generated columns that have any constraint
};
JudgedFunctions judged_functions(Relation relation);

// A relation's options as pg_class has them, or 0.
Datum options_of(Oid relid);

} // namespace snowflake
