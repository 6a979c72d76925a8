// A layout as text: the name of a preset, or a spec such as
// "time=41 worker=10 sequence=12 unit=1ms epoch=2020-01-01".
#pragma once

#include <array>
#include <string_view>

#include "core/layout.h"

namespace snowflake
{

constexpr size_t max_layout_text = 1024;

struct ParsedLayout {
    enum class Status { ok, unknown_preset, bad_spec, too_long };

    Status status;
    Layout layout;
    std::string_view word; // the part of the text that is at fault; empty if one is missing
    const char *problem;   // a full sentence
    bool epoch_looks_like_seconds = false; // it is read as milliseconds all the same
};

ParsedLayout parse_layout(std::string_view text);

using LayoutText = std::array<char, 128>;

LayoutText layout_spec(const Layout &layout);

// The preset's name if it is one, otherwise the spec.
LayoutText layout_name(const Layout &layout);

} // namespace snowflake
