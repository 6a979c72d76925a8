// What would refuse a sequence's values, or cut them short, if they were Snowflake IDs.
//
// This reads only catalogs, runs no user's code, and waits for no lock on a table. It works with
// the catalog of any release.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

struct IdRange {
    int64 next;
    int64 last; // of the layout
};

// A failure is certain if a column's type cannot hold the layout's IDs, or if the next ID is sure
// to fail. It is not if only a later ID will, or if an expression cannot be worked out. Nor is
// it if it comes from the default of a table whose owner may not draw from the sequence.
struct KeyFailure {
    enum Kind {
        narrow_column,
        expression, // of a default, a generated column, an index or a partition key
        check,
        no_partition,
        segment_default,
    };

    Kind kind;
    bool is_certain;
    Oid sequence;
    const char *object;
    const char *problem; // these two are sentences
    const char *remedy;
};

// The KeyFailures in all the columns that the sequence reaches, in the order of their problems.
List *key_failures(Oid sequence, IdRange ids);

using IdsOf = std::optional<IdRange> (*)(Oid sequence);

// Those in some tables and in the tables that reference them or inherit from them, for each
// sequence that reaches them and for which ids_of() has a result. No other partition of a parent is
// read.
List *key_failures_from(const List *tables, IdsOf ids_of);

} // namespace snowflake
