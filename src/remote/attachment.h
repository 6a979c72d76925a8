// Which stores a sequence draws from, as the table segment_attachment and the foreign servers say.
#pragma once

#include "core/stripes.h"
#include "remote/foreign_server.h"
#include "segments/open_sequence.h"

extern "C" {
#include "utils/array.h"
}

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

// Logins come from the user mappings of the sequence's owner, so a role that only draws values
// has no say in them.
void describe_attachment(const OpenSequence &sequence, const char *key, ArrayType *servers,
                         int64 stripe, Attachment &attachment);

// These take any `function` of the extension, and return false if the sequence has no row.
bool load_attachment(const OpenSequence &sequence, Oid function, Attachment &attachment);
bool delete_attachment(Oid relid, Oid function);

// A trigger on the table parks the sequence.
void save_attachment(Oid relid, Oid function, const Attachment &attachment);

} // namespace snowflake
