#include "core/layout.h"

#include <cstdio>

#include "core/iso_time.h"
#include "core/text.h"

namespace snowflake
{
namespace
{

constexpr std::string_view separators = " \t\n\r\f\v,;'\"";
constexpr std::string_view name_ends = " \t\n\r\f\v,;'\"=";

enum class Key { time, datacenter, machine, worker, sequence, shard, unit, epoch, none };

constexpr std::array<std::string_view, 8> key_names{"time",     "datacenter", "machine", "worker",
                                                    "sequence", "shard",      "unit",    "epoch"};

struct Setting {
    std::string_view word; // name=value
    Key key;
    std::string_view value;
};

std::string_view between(const char *begin, const char *end)
{
    return {begin, static_cast<size_t>(end - begin)};
}

Key key_named(std::string_view name)
{
    const auto *found = std::find_if(key_names.begin(), key_names.end(), [&](std::string_view key) {
        return equals_ignoring_case(key, name);
    });
    return static_cast<Key>(found - key_names.begin());
}

// Takes the next word if it goes on with a value such as "1 ms" or "2020-01-01 12:00 UTC".
bool take_more_of_value(std::string_view &text)
{
    std::string_view ahead = text;
    skip_any_of(ahead, spaces);
    const std::string_view word = take_until(ahead, name_ends);
    if (word.empty() || key_named(word) != Key::none || trim(ahead).substr(0, 1) == "=")
        return false;
    text = ahead;
    return true;
}

Setting take_setting(std::string_view &text)
{
    const std::string_view name = take_until(text, name_ends);
    skip_any_of(text, spaces);
    if (!take_one_of(text, "="))
        return {name, Key::none, {}};

    const Key key = key_named(name);
    skip_any_of(text, spaces);
    take_one_of(text, "'\"");
    const char *value = text.data();
    take_until(text, separators);
    for (bool goes_on = key == Key::unit || key == Key::epoch; goes_on;)
        goes_on = take_more_of_value(text);
    return {between(name.data(), text.data()), key, between(value, text.data())};
}

std::optional<int64_t> parse_unit_ms(std::string_view text)
{
    const auto count = parse_integer(trim(take_until(text, "mMsS")), 1, 1000);
    if (equals_ignoring_case(text, "ms"))
        return count;
    if (equals_ignoring_case(text, "s") && count == 1)
        return 1000;
    return std::nullopt;
}

std::optional<int64_t> parse_epoch_ms(std::string_view text)
{
    if (const auto time = parse_iso_time(text))
        return to_unix_ms(*time);
    return parse_integer(text, to_unix_ms(min_iso_time), to_unix_ms(max_iso_time));
}

// Whether a number was probably not meant as milliseconds. Nobody picks an epoch in the middle of
// the 1970s, which is where Unix seconds lead, and 2020, 200101 and 20200101 are dates.
bool is_ambiguous(std::string_view epoch)
{
    const int64_t number = parse_integer(epoch, INT64_MIN, INT64_MAX).value_or(0);
    const bool is_date = (number > 0 && epoch.size() == 6) ||
                         (epoch.size() % 2 == 0 && parse_integer(epoch.substr(0, 4), 1900, 2100));
    return number != 0 && (is_date || (number >= 100'000'000 && number < 300'000'000'000) ||
                           (number <= -100'000'000 && number > -10'000'000'000));
}

// Builds a layout setting by setting. Each step returns a problem, or null.
class SpecBuilder
{
public:
    const char *add(Setting setting)
    {
        // Twitter calls the lower half "worker", and Sonyflake the whole field "machine".
        if (setting.key == Key::worker && last_field_ == Key::datacenter)
            setting.key = Key::machine;
        else if (setting.key == Key::machine && !has(Key::datacenter) && !has(Key::worker))
            setting.key = Key::worker;

        if (setting.key == Key::none)
            return "Expected time, datacenter, machine, worker, sequence, shard, unit or epoch, "
                   "followed by \"=\" and a value.";
        if (has(setting.key))
            return "This name is given twice.";
        seen_ |= 1U << static_cast<unsigned>(setting.key);

        if (setting.key == Key::unit) {
            layout_.unit_ms = static_cast<uint16_t>(parse_unit_ms(setting.value).value_or(0));
            return layout_.unit_ms != 0 ? nullptr : "The unit must be 1ms to 1000ms, or 1s.";
        }
        if (setting.key == Key::epoch) {
            const auto epoch_ms = parse_epoch_ms(setting.value);
            layout_.epoch_ms = epoch_ms.value_or(0);
            has_ambiguous_epoch_ = is_ambiguous(setting.value);
            return epoch_ms
                       ? nullptr
                       : "The epoch must be Unix milliseconds, or a time such as 2020-01-01 or "
                         "2020-01-01T08:00:00+08:00, within the years 1 to 9999.";
        }
        return add_field(setting);
    }

    const char *finish() const
    {
        if (!has(Key::time))
            return "The time field is missing.";
        if (last_field_ == Key::datacenter)
            return "The machine field is missing.";
        if (!has(Key::sequence))
            return "The sequence field is missing.";
        if (!has(Key::unit))
            return "The unit is missing.";
        return has(Key::epoch) ? nullptr : "The epoch is missing.";
    }

    const Layout &layout() const { return layout_; }
    bool has_ambiguous_epoch() const { return has_ambiguous_epoch_; }

private:
    bool has(Key key) const { return (seen_ & 1U << static_cast<unsigned>(key)) != 0; }

    const char *add_field(const Setting &setting)
    {
        const Key key = setting.key;
        if (!has(Key::time))
            return "The time field must come first.";
        if (has(Key::worker) && (has(Key::datacenter) || has(Key::machine)))
            return "A layout has either worker, or datacenter followed by machine.";
        if ((key == Key::machine) != (last_field_ == Key::datacenter))
            return "The machine field must directly follow the datacenter field.";
        if (has(Key::shard) && (key != Key::shard || last_field_ != Key::sequence))
            return "The shard field must be the last, and directly follow the sequence field.";
        last_field_ = key;

        const auto width = parse_integer(setting.value, key == Key::worker ? 0 : 1, 62);
        if (!width)
            return "A width must be 1 to 62 bits.";
        const auto bits = static_cast<uint8_t>(*width);
        if (key == Key::time) {
            layout_.time_bits = bits;
        } else if (key == Key::sequence) {
            layout_.sequence_bits = bits;
        } else if (key == Key::shard) {
            layout_.sequence_bits += bits;
            layout_.shard_bits = bits;
        } else {
            layout_.worker_bits += bits;
            layout_.worker_last = bits != 0 && has(Key::sequence);
            if (key == Key::datacenter)
                layout_.datacenter_bits = bits;
        }

        if (layout_.time_bits + layout_.time_shift() > 64)
            return "The widths add up to more than 64 bits.";
        return layout_.time_shift() > 62 ? "The time field has no bit besides the sign." : nullptr;
    }

    Layout layout_{};
    unsigned seen_ = 0;
    Key last_field_ = Key::none;
    bool has_ambiguous_epoch_ = false;
};

ParsedLayout parse_preset(std::string_view text)
{
    const std::string_view name = take_until(text, separators);
    skip_any_of(text, separators);
    for (const Preset &preset : presets) {
        if (!equals_ignoring_case(preset.name, name))
            continue;
        if (text.empty())
            return {ParsedLayout::Status::ok, preset.layout, {}, nullptr};
        return {ParsedLayout::Status::bad_spec,
                {},
                take_until(text, separators),
                "Nothing may follow the name of a preset."};
    }
    return {ParsedLayout::Status::unknown_preset, {}, name, "There is no preset of this name."};
}

} // namespace

// clang-format off
const std::array<Preset, 14> presets{{
    //             epoch          unit  time worker datacenter sequence worker last
    {"default",   {1577836800000, 1,    41,  10,    5,         12,      false, 0}},
    {"js53",      {1577836800000, 10,   38,  5,     0,         10,      false, 0}},
    {"twitter",   {1288834974657, 1,    41,  10,    5,         12,      false, 0}},
    {"leaf",      {1288834974657, 1,    41,  10,    0,         12,      false, 0}},
    {"agrona",    {0,             1,    41,  10,    0,         12,      false, 0}},
    {"pgedge",    {1672531200000, 1,    41,  10,    0,         12,      false, 0}},
    {"discord",   {1420070400000, 1,    42,  10,    5,         12,      false, 0}},
    {"snowid",    {1704067200000, 1,    42,  10,    0,         12,      false, 0}},
    {"tsid",      {1577836800000, 1,    42,  10,    0,         12,      false, 0}},
    {"instagram", {1314220021721, 1,    41,  13,    0,         10,      false, 0}},
    {"sonyflake", {1409529600000, 10,   39,  16,    0,         8,       true,  0}},
    {"mastodon",  {0,             1,    48,  0,     0,         16,      false, 0}},
    {"baidu",     {1463673600000, 1000, 28,  22,    0,         13,      false, 0}},
    {"baidu29",   {1474300800000, 1000, 29,  21,    0,         13,      false, 0}},
}};
// clang-format on

int64_t Layout::min_id_at(UnixTime time) const
{
    if (time < epoch())
        return 0;
    if (time >= runs_out())
        return max_id();
    return tick_at(time) << time_shift();
}

int64_t Layout::max_id_at(UnixTime time) const
{
    return time < epoch() ? 0 : min_id_at(time) | all_ones(time_shift());
}

ParsedLayout parse_layout(std::string_view text)
{
    if (text.size() > max_layout_text) {
        // Point at the word that crosses the limit.
        text.remove_prefix(text.find_last_of(separators, max_layout_text - 1) + 1);
        skip_any_of(text, separators);
        return {ParsedLayout::Status::too_long,
                {},
                take_until(text, separators),
                "A layout may be at most 1024 bytes long."};
    }

    skip_any_of(text, separators);
    if (text.find('=') == std::string_view::npos)
        return parse_preset(text);

    SpecBuilder builder;
    for (; !text.empty(); skip_any_of(text, separators)) {
        const Setting setting = take_setting(text);
        if (const char *problem = builder.add(setting))
            return {ParsedLayout::Status::bad_spec, {}, setting.word, problem};
    }
    if (const char *problem = builder.finish())
        return {ParsedLayout::Status::bad_spec, {}, {}, problem};
    if (builder.has_ambiguous_epoch())
        return {ParsedLayout::Status::ambiguous_epoch, builder.layout(), {}, nullptr};
    return {ParsedLayout::Status::ok, builder.layout(), {}, nullptr};
}

LayoutText layout_spec(const Layout &layout)
{
    char worker[30] = "";
    if (layout.is_split())
        std::snprintf(worker, sizeof worker, " datacenter=%d machine=%d", layout.datacenter_bits,
                      layout.machine_bits());
    else if (layout.worker_bits != 0)
        std::snprintf(worker, sizeof worker, " worker=%d", layout.worker_bits);

    char shard[12] = "";
    if (layout.is_sharded())
        std::snprintf(shard, sizeof shard, " shard=%d", layout.shard_bits);

    const bool in_seconds = layout.unit_ms == 1000;
    LayoutText text{};
    std::snprintf(text.data(), text.size(), "time=%d%s sequence=%d%s unit=%d%s epoch=%.24s",
                  layout.time_bits, layout.worker_last ? "" : worker, layout.counting_bits(),
                  layout.worker_last ? worker : shard, in_seconds ? 1 : layout.unit_ms,
                  in_seconds ? "s" : "ms", format_iso_time(layout.epoch()).data());
    return text;
}

LayoutText layout_name(const Layout &layout)
{
    for (const Preset &preset : presets) {
        if (preset.layout == layout) {
            LayoutText text{};
            preset.name.copy(text.data(), text.size() - 1);
            return text;
        }
    }
    return layout_spec(layout);
}

} // namespace snowflake
