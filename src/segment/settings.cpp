#include "segment/settings.h"

#include "pg/settings.h"

namespace snowflake
{

SegmentSettings segment_settings;

void define_segment_settings()
{
    define_integer_setting("pg_snowflake.segment_max_range",
                           "The most values of a sequence that are reserved at once.",
                           segment_settings.max_range, 1, 1000000000);
    define_integer_setting("pg_snowflake.segment_cache_size",
                           "The most memory that the cache of sequences grows to.",
                           segment_settings.cache_size_mb, 2, 1024, GUC_UNIT_MB);
    define_integer_setting("pg_snowflake.min_standbys",
                           "How many standbys must have a reservation before its values are used.",
                           segment_settings.min_standbys, 0, most_standbys);
}

} // namespace snowflake
