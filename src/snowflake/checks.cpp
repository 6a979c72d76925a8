#include "snowflake/checks.h"

#include "core/layout_text.h"

namespace snowflake
{

int64 id_argument(FunctionCallInfo fcinfo, int index, const Layout *layout)
{
    const int64 id = DatumGetInt64(required_argument(fcinfo, index, "id"));
    if (id < 0)
        ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
                errmsg("ID %lld is negative", static_cast<long long>(id)));
    if (layout != nullptr && id > layout->max_id())
        ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
                errmsg("ID %lld does not fit layout \"%s\"", static_cast<long long>(id),
                       layout_name(*layout).data()),
                errdetail("The layout's greatest ID is %lld.",
                          static_cast<long long>(layout->max_id())),
                errhint("Pass the layout that the ID was generated with."));
    return id;
}

void check_field_fits(const Layout &layout, const char *field, int bits, int64 id, const char *hint)
{
    if (id < 0 || id > all_ones(bits))
        ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
                errmsg("%s id %lld does not fit layout \"%s\"", field, static_cast<long long>(id),
                       layout_name(layout).data()),
                errdetail("The layout has %d %s bits, which hold ids 0 to %lld.", bits, field,
                          static_cast<long long>(all_ones(bits))),
                hint != nullptr ? errhint("%s", hint) : 0);
}

void require_shard_field(const Layout &layout)
{
    if (!layout.is_sharded())
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("layout \"%s\" has no shard field", layout_name(layout).data()),
                errhint("Use a spec such as \"time=41 worker=4 sequence=10 shard=8 unit=1ms "
                        "epoch=2020-01-01\"."));
}

void refuse_shard_field(const Layout &layout)
{
    if (layout.is_sharded())
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("layout \"%s\" has a shard field", layout_name(layout).data()),
                errhint("Generate its IDs with snowflake_sharded_id(), which takes the shard."));
}

} // namespace snowflake
