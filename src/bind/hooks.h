// Where PostgreSQL calls into bindings. Each hook passes every call on to the one before it, so the
// order of shared_preload_libraries does not matter.
#pragma once

namespace snowflake
{

// Call it while the library is being preloaded.
void install_binding_hooks();

} // namespace snowflake
