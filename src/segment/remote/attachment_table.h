// The rows of the table segment_attachment.
//
// These functions work on the table directly, as PostgreSQL does on its catalogs. So they need no
// privilege, fire no trigger, and see the latest committed rows at every isolation level: a row
// goes with its sequence's definition, which is not subject to a snapshot either. Their callers
// check who may do what, and hold the sequence's lock while they change its row.
#pragma once

#include "segment/remote/attachment.h"

namespace snowflake
{

constexpr const char *attachment_table_name = "segment_attachment";

Oid attachment_table();

bool has_attachments();
bool is_attached(Oid relid);

// The OIDs of all attached sequences, and of those that a table owns.
List *attached_sequences();
List *attached_sequences_of(Oid table);

// These return false if the sequence has no row.
bool load_attachment(Oid relid, Attachment &attachment, ServerProblems &problems);
bool delete_attachment(Oid relid);

void save_attachment(Oid relid, const Attachment &attachment);

// The sequence that a row of the table is about.
Oid sequence_of_row(Relation table, HeapTuple row);

} // namespace snowflake
