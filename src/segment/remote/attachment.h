// Which stores a sequence draws from, with their addresses and logins.
#pragma once

#include "core/stripes.h"
#include "segment/open_sequence.h"
#include "segment/remote/foreign_server.h"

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

using ServerProblems = std::array<ServerProblem, max_stores>;

// Fills in `attachment` from the arguments of segment_attach(). A bad argument raises an error,
// while the problem of a foreign server is returned. Logins come from the user mappings of the
// sequence's `owner`, so a role that only draws values has no say in them.
ServerProblems describe_attachment(Oid owner, const char *key, ArrayType *servers, int64 stripe,
                                   Attachment &attachment);

} // namespace snowflake
