#include "snowflake/layout_type.h"

#include "core/iso_time.h"
#include "pg/clock.h"

namespace snowflake
{
namespace
{

const char *preset_names()
{
    StringInfoData names;
    initStringInfo(&names);
    for (const Preset &preset : presets)
        appendStringInfo(&names, "%s%s", names.len > 0 ? ", " : "", preset.name.data());
    return names.data;
}

Datum read_layout(const char *text)
{
    return PointerGetDatum(new (palloc(sizeof(Layout))) Layout(layout_from_text(text)));
}

// A layout that is passed as text is read again for each row, and a literal for each statement. So
// a connection warns once of each epoch, and of no more epochs than it can remember.
bool claim_warning(int64 epoch_ms)
{
    static std::array<int64, 16> warned_of;
    static size_t count;
    const auto *end = warned_of.cbegin() + count;
    if (count == warned_of.size() || std::find(warned_of.cbegin(), end, epoch_ms) != end)
        return false;
    warned_of[count++] = epoch_ms;
    return true;
}

} // namespace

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

void warn_of_epoch_in_seconds(const Layout &layout)
{
    if (!claim_warning(layout.epoch_ms))
        return;
    const auto number = static_cast<long long>(layout.epoch_ms);
    const auto as_read = format_iso_time(layout.epoch());
    const auto as_seconds = format_iso_time(from_unix_ms(layout.epoch_ms * 1000));
    ereport(WARNING, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
            errmsg("epoch %lld of a layout looks like Unix seconds", number),
            errdetail("A number is read as Unix milliseconds, so the epoch is %s, not %s.",
                      as_read.data(), as_seconds.data()),
            errhint("If you meant seconds, write epoch=%lld000. If this layout has already made "
                    "IDs, write epoch=%s instead, since another epoch could repeat them.",
                    number, as_read.data()));
}

Layout layout_from_text(std::string_view text)
{
    const ParsedLayout parsed = parse_layout(text);
    if (parsed.epoch_looks_like_seconds)
        warn_of_epoch_in_seconds(parsed.layout);
    if (parsed.status == ParsedLayout::Status::ok)
        return parsed.layout;

    const std::string_view word = parsed.word.empty() ? "" : parsed.word;
    const int shown = quoted_length(word);
    if (parsed.status == ParsedLayout::Status::unknown_preset)
        ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
                errmsg("unknown layout \"%.*s\"", shown, word.data()),
                errhint("Give a spec, or one of the presets: %s.", preset_names()));
    ereport(ERROR,
            errcode(parsed.status == ParsedLayout::Status::too_long
                        ? ERRCODE_PROGRAM_LIMIT_EXCEEDED
                        : ERRCODE_INVALID_TEXT_REPRESENTATION),
            !word.empty() ? errmsg("invalid layout at \"%.*s\"", shown, word.data())
                          : errmsg("invalid layout at end of input"),
            errdetail("%s", parsed.problem),
            errhint("A spec looks like \"time=41 worker=10 sequence=12 unit=1ms "
                    "epoch=2020-01-01\"."));
}

SQL_FUNCTION(layout_in)
{
    return read_layout(PG_GETARG_CSTRING(0));
}

SQL_FUNCTION(layout_out)
{
    PG_RETURN_CSTRING(pstrdup(layout_name(layout_argument(fcinfo, 0)).data()));
}

// The binary form is the text, so drivers that send every string that way just work.
SQL_FUNCTION(layout_recv)
{
    auto *message = reinterpret_cast<StringInfo>(PG_GETARG_POINTER(0));
    int length = 0;
    return read_layout(pq_getmsgtext(message, message->len - message->cursor, &length));
}

SQL_FUNCTION(layout_send)
{
    return CStringGetTextDatum(layout_name(layout_argument(fcinfo, 0)).data());
}

SQL_FUNCTION(layout_eq)
{
    PG_RETURN_BOOL(layout_argument(fcinfo, 0) == layout_argument(fcinfo, 1));
}

SQL_FUNCTION(layout_ne)
{
    PG_RETURN_BOOL(!(layout_argument(fcinfo, 0) == layout_argument(fcinfo, 1)));
}

SQL_FUNCTION(layout_hash)
{
    return hash_any(reinterpret_cast<const unsigned char *>(&layout_argument(fcinfo, 0)),
                    sizeof(Layout));
}

SQL_FUNCTION(layout_info)
{
    const Layout &layout = layout_argument(fcinfo, 0);
    const double ids_per_tick = static_cast<double>(layout.max_sequence()) + 1;
    return Row{}
        .add_text(layout_spec(layout).data())
        .add(Int32GetDatum(layout.time_bits))
        .add(Int32GetDatum(layout.worker_bits))
        .add(Int32GetDatum(layout.counting_bits()))
        .add(Int32GetDatum(layout.datacenter_bits), layout.is_split())
        .add(Int32GetDatum(layout.machine_bits()), layout.is_split())
        .add_interval(layout.unit())
        .add_time(layout.epoch())
        .add(Float8GetDatum(ids_per_tick * 1000 / layout.unit_ms))
        .add_time(layout.runs_out())
        .to_datum(fcinfo);
}

} // namespace snowflake
