// Finding out how far Snowflake IDs have got, and moving that position without drawing an ID.
#pragma once

#include "core/layout.h"
#include "pg/compat.h"

namespace snowflake
{

// No ID that this database has given, or could give now, is above the result.
int64 highest_possible_id(const Layout &layout);

// The largest ID of any worker at the later of the clock and the database's ceiling, which is above
// every ID that has reached this server's tables. It works on a standby too.
int64 shown_id(const Layout &layout);

// Whether the value is at most a tick above shown_id(). Scripts set a sequence to what it shows,
// and that must not take IDs ahead to the ceiling each time.
bool is_passed(const Layout &layout, int64 value);

// If the ID lies in time that this server has gone back from, and so will never use again, returns
// the last ID before that time.
std::optional<int64> last_before_rewound(const Layout &layout, int64 id);

// Whether a server that has just taken over could show `id`.
bool is_within_takeover(const Layout &layout, int64 id);

// Whether IDs can go on above `id` with a lead that max_drift allows, or that they have already.
bool is_within_reach(const Layout &layout, int64 id);

// Makes later IDs greater than `past_id`, durably. The caller has checked is_within_reach().
void move_ids_above(const Layout &layout, int64 past_id);

} // namespace snowflake
