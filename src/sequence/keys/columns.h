// The columns that a sequence feeds, and the keys that they hold already.
//
// A column *uses* a sequence if it owns the sequence, or if its default names it, even by text
// (defaults.h). A column's default is its own, or else its domain's; an identity and a
// generated column have none. This is the one definition: columns.sql gives it to SQL, from
// either end. A search from the sequence leaves out the defaults of temporary tables, and those
// that a view has only from a domain. No search finds a chunk (chunks.h).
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

// The highest committed key up to `at_most`, read with the caller's rights. Unless `next_step` is
// null, each column of another role's table gives a warning, whose hint ends in that.
std::optional<int64> highest_key(Oid sequence, const char *next_step, int64 at_most = INT64_MAX);

// Loads what highest_key() needs for a table with partitions, so that it is quick under a lock.
// This waits for no table, and keeps no lock.
void prepare_highest_key(Oid sequence);

// Whether a call in the default of a column that the sequence feeds draws from that sequence.
bool is_draw(const FuncExpr &call, Oid sequence);

struct FedColumn {
    Oid table;
    AttrNumber number;
    Node *expression; // the default that names the sequence, or null if the column only owns it
    bool has_segment_default;
    bool may_draw; // its table's owner, from the sequence
};

// The columns that use the sequence, in tables whose owner may draw from it. Inherited ones come
// last. Like the rest below, this locks no table.
List *fed_columns(Oid sequence);

// The same in anybody's tables. A column that owns a sequence counts even if no default names the
// sequence, since the application or a trigger may fill it from there. It does not count if its
// default draws from somewhere else.
List *all_fed_columns(Oid sequence);

// The OIDs of the sequences that a column uses.
List *column_sequences(Oid table, AttrNumber number);

// A column as all_fed_columns() has it for one of those, or null.
FedColumn *fed_column(Oid table, AttrNumber number, Oid sequence);

// Whether the column gets the values as they are, and not something that is computed from them.
bool gets_plain_values(const FedColumn &column, Oid sequence);

// Whether a bigint column of a primary key gets them as they are, from nextval() or as an identity.
//
// A copy of a counter does not make it a key. So the column that owns the sequence must be in a
// primary key. And a table whose owner lacks the rights of the sequence's owner counts only if that
// role may draw, and no column uses the sequence as a counter.
bool feeds_primary_key(Oid sequence);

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
    bool is_detaching = false;
};

// The columns that get a column's values.
List *next_columns(Oid table, AttrNumber number);

// The columns from which a column gets values, in the same form.
List *previous_columns(Oid table, AttrNumber number);

// Those of them that it inherits.
List *parent_columns(Oid table, AttrNumber number);

// The OIDs of the tables with a column of a domain, or of a domain over it.
List *tables_using_domain(Oid domain);

struct StoredCheck {
    NameData name;
    Node *condition;
    bool is_inherited;
};

// The CHECK constraints of a table in pg_class, or of a domain in pg_type.
List *checks_of(Oid catalog, Oid object);

} // namespace snowflake
