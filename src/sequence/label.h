// A sequence's binding, which is stored as its security label.
//
// A label is transactional, belongs to the sequence's owner, and travels with every dump.
#pragma once

#include "core/label.h"
#include "pg/compat.h"

namespace snowflake
{

constexpr const char *label_provider = "pg_snowflake";

// A null label means no binding. Raises an error for a text that is not a label.
Binding parse_label(const char *label);

// The result stays true while the caller holds the sequence's lock.
Binding binding_of(Oid relid);

void store_binding(Oid relid, const Binding &binding);

// Notes that the sequence is native on purpose, so that snowflake_doctor() takes it for no lost
// binding. No dump carries the note.
void mark_as_unbound(Oid relid);
bool is_marked_as_unbound(Oid relid);

bool has_bound_sequences();

// The OIDs of this database's bound sequences.
List *bound_sequences();

// Removes the labels that a cluster keeps on columns (cluster.h). Nobody could remove or copy those
// once the library is gone.
void remove_column_labels();

// Raises an error if the sequence is bound to give Snowflake IDs. Such a sequence is sealed and has
// no values left, so a segment's draw need not call this until it finds that none are left.
void refuse_snowflake_sequence(Oid relid);

} // namespace snowflake
