// The columns that a sequence feeds, and the keys that they hold already.
//
// A column *uses* a sequence if it owns the sequence, or if its default names it. A column's
// default is its own, or else its domain's; an identity and a generated column have none. This is
// the one definition: key_columns.sql gives it to SQL, from either end. A search from the sequence
// leaves out the defaults of temporary tables, and those that a view has only from a domain.
//
// A *key column* is an integer or numeric column of a permanent table that uses the sequence. A
// sequence must start above those keys once it is attached or bound. Only the tables of the
// sequence's owner are read, because anyone can name a sequence in a default. Locking or reading
// another role's table would let that role delay the call, make it fail, choose its result, or run
// code in it.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

// The column that owns a sequence, as a serial's or an identity's. Its objectId may be InvalidOid.
ObjectAddress owning_column(Oid sequence);

// Whether a column of this type can be a key column.
bool is_key_type(Oid type);

// The OIDs of the permanent tables that use a sequence in pg_class or a function in pg_proc,
// whoever owns them.
List *tables_using(Oid catalog, Oid object);

// The OIDs of the tables with key columns, in ascending order so that all callers lock them alike.
List *key_tables(Oid sequence);

// The highest committed key, read with the caller's rights. For each column of another role's table
// it gives a warning, whose hint ends in `next_step`.
std::optional<int64> highest_key(Oid sequence, const char *next_step);

// Whether a call in the default of a column that the sequence feeds draws from that sequence.
bool is_draw(const FuncExpr &call, Oid sequence);

struct FedColumn {
    Oid table;
    AttrNumber number;
    Node *expression; // the default that names the sequence, or null if the column only owns it
};

// The columns that use the sequence, in tables whose owner may draw from it. Partitions come
// last. Like the rest below, this locks no table.
List *fed_columns(Oid sequence);

// Whether the column gets the values as they are, and not something that is computed from them.
bool gets_plain_values(const FedColumn &column, Oid sequence);

// Whether a column that it feeds has a segment_ function in its default.
bool has_segment_default(Oid sequence);

struct NextColumn {
    Oid table;
    AttrNumber number;
    enum {
        inherits,
        references,
        references_as_partition, // through its parent's foreign key
    } link;
};

// The columns that get a column's values.
List *next_columns(Oid table, AttrNumber number);

// The conditions of the CHECK constraints of a table in pg_class, or of a domain in pg_type.
List *checks_of(Oid catalog, Oid object);

} // namespace snowflake
