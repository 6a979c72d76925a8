#include "core/id_text.h"

#include "core/text.h"

namespace snowflake
{

static char normalize_base32(char typed)
{
    switch (const char c = to_lower(typed)) {
    case '-':
        return 0;
    case 'i':
    case 'l':
        return '1';
    case 'o':
        return '0';
    default:
        return c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
    }
}

const Alphabet base62{"base62", "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz",
                      11, [](char typed) { return typed; },
                      "A base62 ID has 1 to 11 characters, each of 0-9, A-Z or a-z."};

const Alphabet base32{"base32", "0123456789ABCDEFGHJKMNPQRSTVWXYZ", 13, normalize_base32,
                      "A base32 ID has 1 to 13 characters, each a digit or a letter other than U."};

IdText id_to_text(int64_t id, const Alphabet &alphabet)
{
    const auto base = static_cast<int64_t>(alphabet.digits.size());
    IdText text{};
    for (size_t place = alphabet.length; place > 0; id /= base)
        text[--place] = alphabet.digits[id % base];
    return text;
}

ParsedId id_from_text(std::string_view text, const Alphabet &alphabet)
{
    int64_t id = 0;
    size_t length = 0;
    bool overflows = false;
    for (const char typed : trim(text)) {
        const char digit = alphabet.normalize(typed);
        if (digit == 0)
            continue;
        const size_t value = alphabet.digits.find(digit);
        if (value == std::string_view::npos || ++length > alphabet.length)
            return {ParsedId::Status::malformed, 0};
        overflows = overflows || __builtin_mul_overflow(id, alphabet.digits.size(), &id) ||
                    __builtin_add_overflow(id, value, &id);
    }
    if (length == 0)
        return {ParsedId::Status::malformed, 0};
    return overflows ? ParsedId{ParsedId::Status::too_large, 0}
                     : ParsedId{ParsedId::Status::ok, id};
}

} // namespace snowflake
