// Takes a relation's files away while a plan runs, and gives it files with rows afterwards. All of
// it is undone by a rollback, and needs an exclusive lock.
#pragma once

#include "tools/online/copy.h"

namespace snowflake
{

// What a relation had before it was emptied.
struct Emptied {
    TupleDesc columns; // with base types
    List *files;       // the table's first, and then its indexes'
    List *versions;    // its rows, if they were asked for
};

// The old files are dropped at the commit, unless put_back() is called.
Emptied *empty_files(Relation relation, bool keeps_rows);

// Whether the relation or one of its indexes has been built anew since.
bool is_rewritten(Relation relation, const Emptied &emptied);

// One of these three follows.

void put_back(Oid relid, const Emptied &emptied);

// Writes the rows that were kept, so that every snapshot sees those that it saw before.
void refill(Oid relid, const Emptied &emptied);

// Whether a copy has the shape, with every index built.
bool fits(const Copy &copy, const Shape &shape);

// Drops a copy that fits, and gives its files to the relation.
void swap_in(Oid relid, const Shape &shape, const Copy &copy);

} // namespace snowflake
