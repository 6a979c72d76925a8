// Finding out how far Snowflake IDs have got, and moving that position without drawing an ID.
#pragma once

#include "core/layout.h"
#include "pg/compat.h"

namespace snowflake
{

// No ID that this database has given, or could give now, is above the result.
int64 highest_possible_id(const Layout &layout);

// Whether IDs can go on above `id` with a lead that max_drift allows, or that they have already.
bool is_within_reach(const Layout &layout, int64 id);

// Makes later IDs greater than `past_id`, durably. The caller has checked is_within_reach().
void move_ids_above(const Layout &layout, int64 past_id);

} // namespace snowflake
