#include "snowflake/layout_type.h"

#include "core/iso_time.h"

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

// The time that was probably meant by a year, a date without hyphens, or Unix seconds.
std::optional<UnixTime> guess_epoch(int64 number)
{
    const char *digits = psprintf(INT64_FORMAT, number);
    const size_t length = strlen(digits);
    if (length == 4)
        return parse_iso_time(psprintf("%s-01-01", digits));
    if (length == 8)
        return parse_iso_time(psprintf("%.4s-%.2s-%s", digits, digits + 4, digits + 6));
    return length == 9 || length == 10 ? std::optional{from_unix_ms(number * 1000)} : std::nullopt;
}

[[noreturn]] void report_ambiguous_epoch(const Layout &layout)
{
    const std::optional<UnixTime> meant = guess_epoch(layout.epoch_ms);
    const auto as_read = format_iso_time(layout.epoch());
    ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
            errmsg("epoch %lld of a layout is ambiguous", static_cast<long long>(layout.epoch_ms)),
            errdetail("As Unix milliseconds, it is %s.", as_read.data()),
            errhint("Write it as a time, such as epoch=%s. If this layout has already made IDs, "
                    "write epoch=%s instead, since another epoch could repeat them.",
                    format_iso_time(meant.value_or(presets[0].layout.epoch())).data(),
                    as_read.data()));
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

Layout layout_from_text(std::string_view text)
{
    const ParsedLayout parsed = parse_layout(text);
    if (parsed.status == ParsedLayout::Status::ambiguous_epoch)
        report_ambiguous_epoch(parsed.layout);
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
