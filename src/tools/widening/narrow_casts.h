// The casts to smallint or integer in a definition, on which a widened key could overflow.
#pragma once

#include "tools/widening/new_types.h"

namespace snowflake
{

// The sets hold the location of each cast's "::" in the definition. So a cast that the parser has
// added is in neither set, and counts only in `overflows`.
struct NarrowCasts {
    Bitmapset *lossless = nullptr;  // their result holds every value of their argument
    Bitmapset *narrowing = nullptr; // their argument is a bigint
    int overflows = 0; // the places where a bigint, or what is compared with one, is made narrow
};

// Adds the casts of an analyzed query or expression to `found`. It may change the tree.
void find_narrow_casts(Node *tree, const NewTypes &new_types, NarrowCasts &found);

// The definition, with "::bigint" in place of the cast at each of these locations.
const char *cast_to_bigint(std::string_view definition, const Bitmapset *casts);

} // namespace snowflake
