// Carrying a Snowflake sequence's bookmark through pg_upgrade.
//
// pg_upgrade brings no sequence's page along. It reads last_value and is_called on the old server,
// and calls setval() with them on the new one. So while it is at work those two hold the bookmark.
// The new server understands them, since it cannot take the sequence's label without the library.
// An old server that lacks the library shows the sealed page, which reads as an unknown bookmark.
#pragma once

#include "bind/snowflake_sequence.h"

namespace snowflake
{

Position position_for_upgrade(const OpenSequence &sequence, const Bookmark &bookmark);

// Seals the sequence, and gives it the bookmark.
void restore_in_upgrade(const OpenSequence &sequence, const Layout &layout, Position position);

} // namespace snowflake
