#include "sequence/standing_checks.h"

extern "C" {
#include "utils/inval.h"
#include "utils/syscache.h"
}

namespace snowflake
{

StandingChecks::StandingChecks(uint64 caller) : made_at_(catalog_changes_), caller_(caller)
{
    if (static bool is_registered; std::exchange(is_registered, true))
        return;

    // A privilege can come from a role, or from owning the database.
    for (const int cache : {RELOID, SEQRELID, AUTHOID, AUTHMEMROLEMEM, DATABASEOID})
        CacheRegisterSyscacheCallback(
            cache, [](Datum, int, uint32) { ++catalog_changes_; }, 0);
}

} // namespace snowflake
