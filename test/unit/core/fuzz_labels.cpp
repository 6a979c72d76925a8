// libFuzzer target: a label means one binding, however it is spelled and after it is stored.

#include <string>

#include "core/label.h"
#include "core/text.h"
#include "fuzzing.h"

using namespace snowflake;

namespace
{

Binding binding_in(std::string_view text)
{
    return parse_label_text(text).binding;
}

void check_label(const std::string &text)
{
    const auto [binding, bad_layout] = parse_label_text(text);
    require((binding.kind == Binding::segment) == equals_ignoring_case(trim(text), "segment"));
    require((binding.kind == Binding::snowflake) != (binding.layout == Layout{}));
    if (binding.kind != Binding::none)
        require(binding_in(label_text(binding).data()) == binding);

    // The server parses this part again for the error's message.
    if (!bad_layout.empty())
        require(parse_layout(bad_layout).status != ParsedLayout::Status::ok);

    std::string respelled = "\t " + text + " \n";
    std::transform(respelled.begin(), respelled.end(), respelled.begin(), to_lower);
    require(binding_in(respelled) == binding);
}

// A label takes the same layouts as the SQL type. The space before one counts towards its length.
void check_layout_in_label(const std::string &text)
{
    if (text.size() >= max_layout_text)
        return;
    const ParsedLayout parsed = parse_layout(trim(text).empty() ? "default" : text);
    const bool is_layout = parsed.status == ParsedLayout::Status::ok ||
                           parsed.status == ParsedLayout::Status::ambiguous_epoch;
    require(binding_in("snowflake " + text) ==
            (is_layout ? Binding{Binding::snowflake, parsed.layout} : Binding{}));
}

} // namespace

void check_input(std::string_view text)
{
    check_label(std::string{text});
    check_layout_in_label(std::string{text});
}
