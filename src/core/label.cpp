#include "core/label.h"

#include <cstdio>

#include "core/text.h"

namespace snowflake
{

ParsedLabel parse_label_text(std::string_view text)
{
    std::string_view rest = trim(text);
    const std::string_view kind = take_until(rest, spaces);
    if (equals_ignoring_case(kind, "segment") && rest.empty())
        return {{Binding::segment, {}}, {}};
    if (!equals_ignoring_case(kind, "snowflake"))
        return {};

    const ParsedLayout parsed = parse_layout(rest.empty() ? presets[0].name : rest);
    if (parsed.status == ParsedLayout::Status::ok)
        return {{Binding::snowflake, parsed.layout}, {}};
    if (parsed.status == ParsedLayout::Status::ambiguous_epoch)
        return {{Binding::snowflake, parsed.layout}, rest};
    return {{}, rest};
}

LabelText label_text(const Binding &binding)
{
    if (binding.kind == Binding::segment)
        return {"segment"};

    LabelText text{};
    std::snprintf(text.data(), text.size(), "snowflake %s", layout_name(binding.layout).data());
    return text;
}

} // namespace snowflake
