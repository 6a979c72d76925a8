#include "stores/settings.h"

#include "pg/settings.h"

namespace snowflake
{

StoreSettings store_settings;

void define_store_settings()
{
    constexpr int minute_ms = 60 * 1000;

    define_integer_setting("pg_snowflake.store_timeout",
                           "How long a store's address may be silent before another is tried.",
                           store_settings.store_timeout_ms, 10, minute_ms, GUC_UNIT_MS);
    define_integer_setting("pg_snowflake.draw_timeout",
                           "How long a caller waits for a range or a lease from a store.",
                           store_settings.draw_timeout_ms, 10, 10 * minute_ms, GUC_UNIT_MS);
}

} // namespace snowflake
