// The SQL type snowflake_layout.
#pragma once

#include "core/layout.h"
#include "pg/compat.h"

namespace snowflake
{

// A preset's name or a spec. Raises an error for any other text.
Layout layout_from_text(std::string_view text);

// Gives the warning for a layout whose epoch was written as a number that looks like Unix seconds.
void warn_of_epoch_in_seconds(const Layout &layout);

} // namespace snowflake
