// A sequence's binding, and its text in a security label: "segment" or "snowflake <layout>".
#pragma once

#include <array>
#include <string_view>

#include "core/layout.h"

namespace snowflake
{

struct Binding {
    enum Kind : uint8_t { none, segment, snowflake };

    Kind kind;
    Layout layout; // all zero unless the kind is snowflake

    bool operator==(const Binding &other) const
    {
        return kind == other.kind && layout == other.layout;
    }
};

struct ParsedLabel {
    Binding binding; // of the kind none if the text is not a label

    // The part that parse_layout() refused. If only its epoch is ambiguous, `binding` is valid all
    // the same, because earlier releases stored such labels.
    std::string_view bad_layout;
};

ParsedLabel parse_label_text(std::string_view text);

using LabelText = std::array<char, sizeof "snowflake " + sizeof(LayoutText)>;

// The kind must not be none.
LabelText label_text(const Binding &binding);

} // namespace snowflake
