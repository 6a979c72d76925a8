// The SQL type snowflake_layout, and checking that values fit a layout.
#pragma once

#include "core/layout.h"
#include "pg/function.h"

namespace snowflake
{

inline const Layout &layout_argument(FunctionCallInfo fcinfo, int index)
{
    return *reinterpret_cast<const Layout *>(
        DatumGetPointer(required_argument(fcinfo, index, "layout")));
}

// An ID that is not negative and, if a layout is given, has no bits above its fields.
int64 id_argument(FunctionCallInfo fcinfo, int index, const Layout *layout);

// Raises an error unless `id` fits the layout's `field`, which has that many bits.
void check_field_fits(const Layout &layout, const char *field, int bits, int64 id,
                      const char *hint = nullptr);

// snowflake_sharded_id() and snowflake_shard() need a shard field. The other functions that
// generate IDs refuse one.
void require_shard_field(const Layout &layout);
void refuse_shard_field(const Layout &layout);

// A preset's name or a spec. Raises an error for any other text.
Layout layout_from_text(std::string_view text);

} // namespace snowflake
