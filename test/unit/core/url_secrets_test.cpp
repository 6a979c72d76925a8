#include "core/url_secrets.h"

#include <gtest/gtest.h>

namespace snowflake
{
namespace
{

std::string masked(std::string text)
{
    mask_passwords(text.data());
    return text;
}

std::string masked_for_log(std::string text)
{
    mask_possible_passwords(text.data());
    return text;
}

TEST(Masking, HidesOnlyThePasswords)
{
    EXPECT_EQ(masked("etcd://u:abc@h:1/p"), "etcd://u:***@h:1/p");
    EXPECT_EQ(masked("postgres://h?password=abc&port=1"), "postgres://h?password=***&port=1");
    for (const char *text : {"", "%", "etcd://u@h:1/password", "postgres://h?passfile=/f"})
        EXPECT_EQ(masked(text), text);
}

TEST(Masking, HidesEverySecretParameterInAnySpelling)
{
    for (const std::string name :
         {"PASSWORD", "%70assword", "passw%6Frd", "password ", "sslpasswor%64",
          "oauth_client_secret", "scram_client_key", "scram%5fserver_key"})
        EXPECT_EQ(masked("postgres://h?" + name + "=abc"), "postgres://h?" + name + "=***");
}

TEST(Masking, HidesThePasswordsOfAMalformedUrl)
{
    EXPECT_EQ(masked_for_log("postgres://h:1?password=a@bc"), "postgres://h:***************");
    EXPECT_EQ(masked_for_log("etcd://u:password=a&bc@h"), "etcd://u:***************");
    EXPECT_EQ(masked_for_log("u:abc@h,etcd://i"), "u:***@h,etcd://i");
    EXPECT_EQ(masked_for_log("u:abc@h,etcd://v@i"), "u:**************@i");
}

TEST(Masking, HidesWhatFollowsABareAmpersandInASecretParameter)
{
    for (const std::string secret : {"ab&cd", "&abcd", "ab&cd=ef", "a&b&c", "ab&port=1"})
        EXPECT_EQ(masked_for_log("postgres://h?port=1&password=" + secret),
                  "postgres://h?port=1&password=" + std::string(secret.size(), '*'));
}

} // namespace
} // namespace snowflake
