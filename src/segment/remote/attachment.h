// Which stores a sequence draws from, and the rows of the table segment_attachment that say so.
//
// These functions work on the table directly, as PostgreSQL does on its catalogs. So they need no
// privilege, fire no trigger, and see the latest committed rows at every isolation level: a row
// goes with its sequence's definition, which is not subject to a snapshot either. Their callers
// check who may do what, and hold the sequence's lock while they change its row.
#pragma once

#include "core/range.h"
#include "segment/remote/foreign_server.h"

namespace snowflake
{

constexpr size_t max_key_length = 128;

struct Attachment {
    char key[max_key_length + 1];
    int64 stripe;
    int store_count;
    std::array<StoreAddress, max_stores> stores;

    Stripes stripes(int index) const { return {index, store_count, stripe}; }
};

using ServerProblems = std::array<ServerProblem, max_stores>;

// Fills in `attachment` from the arguments of segment_attach(). A bad argument raises an error,
// while the problem of a foreign server is returned. Logins come from the user mappings of the
// sequence's `owner`, so a role that only draws values has no say in them.
ServerProblems describe_attachment(Oid owner, const char *key, ArrayType *servers, int64 stripe,
                                   Attachment &attachment);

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
