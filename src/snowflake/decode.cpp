// The SQL functions that only compute: between IDs, their fields and their text.

#include "core/id_text.h"
#include "core/iso_time.h"
#include "core/layout.h"
#include "pg/clock.h"
#include "pg/function.h"
#include "snowflake/layout_type.h"

namespace snowflake
{
namespace
{

TimestampTz time_of(const Layout &layout, int64 id)
{
    const TimestampTz time = to_timestamp(layout.start_of(layout.decode(id).tick));
    if (TIMESTAMP_NOT_FINITE(time))
        ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
                errmsg("the time of ID %lld is out of range for a timestamp",
                       static_cast<long long>(id)),
                errhint("Pass the layout that the ID was generated with."));
    return time;
}

int64 encode(const Layout &layout, TimestampTz at, int64 worker, int64 sequence)
{
    const UnixTime time = to_unix_time(at);
    if (time < layout.epoch() || time >= layout.runs_out())
        ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
                errmsg("time %s is outside layout \"%s\"", timestamptz_to_str(at),
                       layout_name(layout).data()),
                time < layout.epoch()
                    ? errdetail("The layout begins on %s.", format_iso_time(layout.epoch()).data())
                    : errdetail("The layout runs out on %s.",
                                format_iso_time(layout.runs_out()).data()));
    check_field_fits(layout, "worker", layout.worker_bits, worker);
    if (sequence < 0 || sequence > layout.max_sequence())
        ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
                errmsg("sequence %lld does not fit layout \"%s\"", static_cast<long long>(sequence),
                       layout_name(layout).data()),
                errdetail("The layout has %d sequence bits, which hold 0 to %lld.",
                          layout.counting_bits(), static_cast<long long>(layout.max_sequence())));
    return layout.encode({layout.tick_at(time), worker, sequence});
}

Datum to_text(FunctionCallInfo fcinfo, const Alphabet &alphabet)
{
    return CStringGetTextDatum(id_to_text(id_argument(fcinfo, 0, nullptr), alphabet).data());
}

Datum from_text(FunctionCallInfo fcinfo, const Alphabet &alphabet)
{
    const std::string_view digits = text_argument(fcinfo, 0, "text");
    const ParsedId parsed = id_from_text(digits, alphabet);
    if (parsed.status == ParsedId::Status::ok)
        PG_RETURN_INT64(parsed.id);

    const int shown = quoted_length(digits);
    if (parsed.status == ParsedId::Status::too_large)
        ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
                errmsg("%s ID \"%.*s\" is out of range for type bigint", alphabet.name, shown,
                       digits.data()));
    ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
            errmsg("invalid %s ID \"%.*s\"", alphabet.name, shown, digits.data()),
            errdetail("%s", alphabet.rule));
}

} // namespace

SQL_FUNCTION(decode)
{
    const Layout &layout = layout_argument(fcinfo, 1);
    const int64 id = id_argument(fcinfo, 0, &layout);
    const IdFields fields = layout.decode(id);
    return Row{}
        .add(TimestampTzGetDatum(time_of(layout, id)))
        .add_bigint(fields.worker)
        .add_bigint(fields.sequence)
        .add(Int64GetDatum(fields.worker >> layout.machine_bits()), layout.is_split())
        .add(Int64GetDatum(fields.worker & all_ones(layout.machine_bits())), layout.is_split())
        .to_datum(fcinfo);
}

SQL_FUNCTION(timestamp)
{
    const Layout &layout = layout_argument(fcinfo, 1);
    PG_RETURN_TIMESTAMPTZ(time_of(layout, id_argument(fcinfo, 0, &layout)));
}

SQL_FUNCTION(worker)
{
    const Layout &layout = layout_argument(fcinfo, 1);
    PG_RETURN_INT64(layout.decode(id_argument(fcinfo, 0, &layout)).worker);
}

SQL_FUNCTION(shard)
{
    const Layout &layout = layout_argument(fcinfo, 1);
    require_shard_field(layout);
    PG_RETURN_INT64(id_argument(fcinfo, 0, &layout) & layout.max_shard());
}

SQL_FUNCTION(refuse_shard_field)
{
    refuse_shard_field(layout_argument(fcinfo, 0));
    PG_RETURN_VOID();
}

SQL_FUNCTION(encode)
{
    PG_RETURN_INT64(encode(layout_argument(fcinfo, 3), PG_GETARG_TIMESTAMPTZ(0), PG_GETARG_INT64(1),
                           PG_GETARG_INT64(2)));
}

SQL_FUNCTION(min_id)
{
    PG_RETURN_INT64(layout_argument(fcinfo, 1).min_id_at(to_unix_time(PG_GETARG_TIMESTAMPTZ(0))));
}

SQL_FUNCTION(max_id)
{
    PG_RETURN_INT64(layout_argument(fcinfo, 1).max_id_at(to_unix_time(PG_GETARG_TIMESTAMPTZ(0))));
}

SQL_FUNCTION(to_base62)
{
    return to_text(fcinfo, base62);
}

SQL_FUNCTION(from_base62)
{
    return from_text(fcinfo, base62);
}

SQL_FUNCTION(to_base32)
{
    return to_text(fcinfo, base32);
}

SQL_FUNCTION(from_base32)
{
    return from_text(fcinfo, base32);
}

} // namespace snowflake
