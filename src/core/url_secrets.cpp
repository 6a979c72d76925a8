#include "core/url_secrets.h"

#include "core/text.h"

namespace snowflake
{
namespace
{

constexpr auto npos = std::string_view::npos;

// Removes and returns the first character, which may be percent-encoded. `text` is not empty.
char take_decoded(std::string_view &text)
{
    unsigned char code = 0;
    const bool is_encoded = text.size() >= 3 && text[0] == '%' &&
                            std::from_chars(&text[1], &text[2] + 1, code, 16).ptr == &text[2] + 1;
    const char c = is_encoded ? static_cast<char>(code) : text[0];
    text.remove_prefix(is_encoded ? 3 : 1);
    return c;
}

// If `text` begins with the parameter `name`, its value, up to the first of `value_ends`. libpq
// decodes a parameter's name and may trim it, so those spellings count too.
std::string_view value_of(std::string_view name, std::string_view text, std::string_view value_ends)
{
    for (const char c : name)
        if (text.empty() || to_lower(take_decoded(text)) != c)
            return {};
    skip_any_of(text, " ");
    return take_one_of(text, "=") ? take_until(text, value_ends) : std::string_view{};
}

// The widest stretch that could be the password of "user:password@".
std::string_view login_password(std::string_view text)
{
    const size_t at = text.rfind('@');
    if (at == npos)
        return {};
    text = text.substr(0, at);
    if (const size_t scheme_size = text.find("://"); scheme_size < text.find('@'))
        text.remove_prefix(scheme_size + 3);
    take_until(text, ":");
    take_one_of(text, ":");
    return text;
}

void mask_secrets(char *text, std::string_view value_ends)
{
    const auto mask = [text](std::string_view part) {
        if (!part.empty())
            std::fill_n(text + (part.data() - text), part.size(), '*');
    };

    // In a malformed URL the login's password and a secret parameter can overlap, and masking one
    // would erase the punctuation by which the other is found. So the login's password is found
    // first and masked last.
    const std::string_view password = login_password(text);
    for (std::string_view rest = text; !rest.empty(); rest.remove_prefix(1))
        for (const std::string_view name : secret_parameters)
            mask(value_of(name, rest, value_ends));
    mask(password);
}

} // namespace

void mask_passwords(char *url)
{
    mask_secrets(url, "&");
}

void mask_possible_passwords(char *text)
{
    mask_secrets(text, "");
}

} // namespace snowflake
