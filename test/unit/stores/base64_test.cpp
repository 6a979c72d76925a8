#include "stores/adapters/etcd_http.h"

#include <gtest/gtest.h>

namespace snowflake
{
namespace
{

TEST(Base64, MatchesKnownEncodings)
{
    const std::pair<const char *, const char *> known[] = {
        {"", ""}, {"f", "Zg=="}, {"fo", "Zm8="}, {"foobar", "Zm9vYmFy"}, {"\xfb\xff\xfe", "+//+"}};
    for (const auto &[bytes, text] : known) {
        EXPECT_EQ(base64_encode(bytes), text);
        EXPECT_EQ(base64_decode(text), bytes);
    }
}

TEST(Base64, RefusesOtherCharacters)
{
    EXPECT_THROW(base64_decode("Zg=g"), std::invalid_argument);
}

} // namespace
} // namespace snowflake
