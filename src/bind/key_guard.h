// Holding DDL to the rule that a binding was held to: the next insert must not fail, and must not
// store another value than the ID.
//
// Only what the statement itself has broken counts, so this compares the failures before and after.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

// The KeyFailures of bound keys in these tables, and in those that get values from them.
List *failures_in(const List *tables);

// What a statement does, in lists of OIDs.
struct Change {
    List *tables = NIL;       // that it alters or creates
    List *added_tables = NIL; // those of them that it creates or attaches
    List *originals = NIL;    // that it copies with LIKE
    List *failures_before = NIL;
};

enum class Doubts : uint8 { warn, ignore };

// Raises an error if the tables have a certain failure that is the statement's own.
void refuse_new_failures(const Change &change, Doubts doubts);

// Raises an error if the table is a partition that was made for native values of a bound key, and
// its parent has none for the next ID.
void refuse_native_range(Oid table);

// The OIDs of the parents that have a partition for the next ID, which may be one of these tables.
List *parents_at_risk(const List *tables);

// For one of those parents, once the tables are dropped or detached.
void warn_of_lost_partition(Oid parent);

// The Snowflake sequence of a column, or of one that it references, or else InvalidOid.
Oid sequence_behind(Oid table, AttrNumber number);

// Call it before the statement runs. PostgreSQL would refuse to lower a sealed sequence's maximum
// with an error about RESTART.
void refuse_lower_maximum(const AlterSeqStmt &statement);

} // namespace snowflake
