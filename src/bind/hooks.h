#pragma once

namespace snowflake
{

// Call it while the library loads. Unless that is a preloading, no binding works, and the hooks
// only guard setval(), lastval() and the dropping of the extension.
void install_hooks();

} // namespace snowflake
