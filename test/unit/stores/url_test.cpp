#include "stores/adapters/url.h"

#include <gtest/gtest.h>

#include "poll_deadline.h"
#include "stores/adapters/adapters.h"

namespace snowflake
{
namespace
{

Url parse(const std::string &text)
{
    return parse_url(normalize_url(text), 99);
}

std::string endpoints(const std::string &text)
{
    std::string names;
    for (const Endpoint &endpoint : parse(text).endpoints)
        names += endpoint.name() + " ";
    return names;
}

TEST(Url, SplitsIntoDecodedParts)
{
    const Url url = parse("etcds://m%40e:p%3a%2F:s@a:1/x%20y/z?cert=%2Fc%26&key=/k=");
    EXPECT_EQ(url.scheme, "etcds");
    EXPECT_EQ(url.user, "m@e");
    EXPECT_EQ(url.password, "p:/:s");
    EXPECT_EQ(url.path, "/x y/z");
    EXPECT_EQ(url.parameters, (decltype(url.parameters){{"cert", "/c&"}, {"key", "/k="}}));
}

TEST(Url, EachEndpointHasItsOwnPortOrTheDefault)
{
    EXPECT_EQ(endpoints("x://a:1,b,10.0.0.1:65535,c:/p"), "a:1 b:99 10.0.0.1:65535 c:99 ");
}

TEST(Url, TakesIpv6Literals)
{
    EXPECT_EQ(endpoints("x://[::1]:7,[2001:db8::2]"), "[::1]:7 [2001:db8::2]:99 ");
    EXPECT_EQ(parse("x://[::1]").endpoints[0].host, "::1");
}

TEST(Url, IgnoresSurroundingSpacesAndTheCaseOfTheScheme)
{
    EXPECT_EQ(normalize_url(" \tZooKeeper://Host/Path \n"), "zookeeper://Host/Path");
    EXPECT_EQ(inspect_url(" PostgreSQL://h/db ").problem, "");
}

TEST(Url, IgnoresSpacesBetweenHostsAndNowhereElse)
{
    EXPECT_EQ(normalize_url("x://u:a, b@h:1, i:2 ,j/p, q?r=s, t"),
              "x://u:a, b@h:1,i:2,j/p, q?r=s, t");
    EXPECT_EQ(normalize_url("postgresql:///db?host=a,b"), "postgresql:///db?host=a,b");
}

TEST(Url, OtherSpellingsWork)
{
    for (const char *url : {"ZK://a:2181, b:2181/ids", "POSTGRES://h", "REDISS://h", "host=h",
                            " host = a,b port=5432 dbname='my db' user=me@there "})
        EXPECT_EQ(inspect_url(url).problem, "") << url;
}

TEST(Url, ARefusalGivesTheSpellingThatWorks)
{
    for (const auto &[url, spelling] : std::map<std::string, std::string>{
             {"h:2181", "with zookeeper://."},
             {"a:2379,b:2379/ids", "with etcd://."},
             {"h:5432/db", "with postgresql://."},
             {"h:6379", "with redis://."},
             {"h", "etcd://, zookeeper://"},
             {"HTTP://h:2379", "write etcd://"},
             {"https://h:2379", "write etcds://"},
             {"http://a:2379, http://b:2379", "etcd://e1,e2,e3"},
             {"jdbc:postgresql://h/db?ssl=true", "sslmode=verify-full in place of ssl=true"},
             {"postgresql+psycopg2://h/db", "Use postgresql://"},
             {"Host=h;Database=db", "postgresql://user@host:5432/dbname"},
             {"postgresql://h/db?tls=true", "sslmode=verify-full"},
             {"\"etcd://h\"", "quotes"},
             {"redis://h?ssl=true", "use rediss://"},
             {"zk://h?tls=true", "use zookeepers://"},
             {"zookeeper://h?cacert=/c", "use zookeepers://"},
             {"etcd://h?ssl=true", "use etcds://"},
             {"rediss://h?ssl_cert_reqs=none", "cacert, cert and key"},
             {"zookeepers://h?CACERT=/c", "cacert, cert and key"}})
        EXPECT_NE(inspect_url(url).problem.find(spelling), std::string::npos)
            << url << ": " << inspect_url(url).problem;
}

TEST(Url, ExtraSlashesNameTheSamePath)
{
    EXPECT_EQ(parse("x://h//a//b/").path, "/a/b");
    EXPECT_EQ(parse("x://h/").path, "");
}

TEST(Url, IsAtMostOneKilobyte)
{
    for (std::string url : {"etcd://h/", "postgresql://h/"}) {
        url.resize(1024, 'a');
        EXPECT_EQ(inspect_url(url).problem, "");
        EXPECT_EQ(inspect_url(url + "a").problem, "The URL is longer than 1024 bytes.");
    }
}

TEST(Url, NeedsEveryHost)
{
    for (const char *url :
         {"etcd://", "etcd:///p", "redis://:6379", "zookeeper://u:p@/p", "etcd://a,,b", "etcd://a,",
          "postgresql://", "postgresql:///db", "postgres://u@:5432/db", "postgresql://a,/db",
          "postgresql:///db?host=", "postgresql:///db?service=s", "postgresql://a/db?host=,b"})
        EXPECT_EQ(inspect_url(url).problem, "The URL lacks a host.") << url;
}

TEST(Url, RefusesWhatIsMalformed)
{
    for (const char *url : {"",
                            " ",
                            "h:1",
                            "http://h",
                            "etcd://h:0",
                            "etcd://h:65536",
                            "etcd://h:-1",
                            "etcd://h:1x",
                            "etcd://::1",
                            "etcd://[::1",
                            "etcd://[",
                            "etcd://[]",
                            "etcd://[::1]x",
                            "etcd://[h]",
                            "etcd://a b",
                            "etcd://a%2Fb",
                            "etcd://h/%",
                            "etcd://h/%4",
                            "etcd://h/%zz",
                            "etcd://h/%00",
                            "etcd://h/a\nb",
                            "etcd://h/a%0Ab",
                            "etcd://h/a/../b",
                            "etcd://h?cacert=/c",
                            "etcds://h?ca=/c",
                            "etcds://h?cert",
                            "etcds://h?cert=a&cert=b",
                            "etcds://h?key=/k",
                            "zookeeper://h?a=b",
                            "redis://h/x",
                            "redis://h/1/2",
                            "redis://h?a=b",
                            "postgresql://h:x/db",
                            "postgresql://h/db?nonsense=1",
                            "postgresql://a,b/db?port=1,2,3",
                            "postgresql://a,b/db?hostaddr=127.0.0.1"})
        EXPECT_NE(inspect_url(url).problem, "") << url;
    EXPECT_NE(inspect_url(std::string("postgresql://h\0x", 16)).problem, "");
}

TEST(Url, AcceptsTheFormsOfLibpq)
{
    for (const char *url :
         {"postgres://h", "postgresql:///db?host=/run/pg", "postgresql://%2Frun%2Fpg:5433/db",
          "postgresql://[::1]:1,b/db?sslmode=require", "postgresql:///db?hostaddr=127.0.0.1",
          "postgresql:///db?host=a,b&port=1"})
        EXPECT_EQ(inspect_url(url).problem, "") << url;
}

TEST(Url, AMistypedPasswordIsRefusedAndNotQuoted)
{
    for (const std::string scheme : {"postgresql", "etcd", "zookeeper", "redis", "other"})
        for (const char *login :
             {"u:hunter@2", "u:2@hunter", "u:hunter/2", "u:2/hunter", "u:2?hunter", "u:hunter%2"}) {
            const std::string url = scheme + "://" + login + "@h.invalid/0";
            const UrlFacts facts = inspect_url(url);
            EXPECT_NE(facts.problem, "") << url;
            EXPECT_EQ(facts.problem.find("hunter"), std::string::npos) << url;
            EXPECT_TRUE(facts.has_password) << url;
        }
}

TEST(UrlFacts, FindAPasswordInAnyPosition)
{
    for (const char *url :
         {"etcd://u:p@h", "redis://:p@h", "zookeeper://u:p@h", "postgresql://u:p@h",
          "postgresql://h?password=p", "postgresql://h?%70assword=p",
          "postgresql://h?sslpassword=p", "redis://h?password=p", "u:p@h:2379",
          "postgresql://h?port=1&PASSWORD =p", "postgresql://h?scram%5fclient_key=p",
          "postgresql://[?]/db?password=p", "jdbc:postgresql://h/db?user=u&password=p",
          "host=h password=p", "password = 'p' host=h", "host='h'sslpassword=p",
          "Host=h;Password=p", "host=h dbname=postgresql://u:p@h"})
        EXPECT_TRUE(inspect_url(url).has_password) << url;
    for (const char *url :
         {"etcd://u@h:1", "redis://h:1", "postgresql://u@h:1/password",
          "postgresql://h?passfile=/password", "host=::1 user=me@there dbname=password"})
        EXPECT_FALSE(inspect_url(url).has_password) << url;
}

TEST(UrlFacts, FindAPasswordAfterTheWrongSeparator)
{
    for (const char *url :
         {"postgresql://h/db&password=p", "postgresql://h/db;password=p",
          "postgresql://h/db password=p", "etcd://h/ids&password=p", "host=h,port=1,password=p",
          "host=h user=u&password=p", "host=h password=&p"})
        EXPECT_TRUE(inspect_url(url).has_password) << url;
}

TEST(UrlFacts, FindAPasswordThatAnEmptyOneOverrides)
{
    for (const char *url : {"postgresql://u:p@h?password=", "postgresql://h?password=p&password=",
                            "postgresql://h?sslpassword=p&sslpassword="})
        EXPECT_TRUE(inspect_url(url).has_password) << url;
    EXPECT_FALSE(inspect_url("postgresql://u@h:5432/db?password=").has_password);
}

TEST(UrlFacts, FindNamesOfFiles)
{
    for (const std::string name :
         {"passfile", "service", "sslkey", "sslcert", "sslrootcert", "sslcrl", "sslcrldir"})
        EXPECT_TRUE(inspect_url("postgresql://h/db?" + name + "=f").names_files) << name;
    for (const char *url :
         {"etcds://h?cacert=f", "rediss://h?cacert=f", "zookeepers://h?cert=f", "host=h sslkey=f"})
        EXPECT_TRUE(inspect_url(url).names_files) << url;
    EXPECT_FALSE(inspect_url("postgresql://h/db?sslkey=").names_files);
    EXPECT_FALSE(inspect_url("etcds://h/p").names_files);
    EXPECT_FALSE(inspect_url("postgresql://h/db?sslmode=require").names_files);
}

TEST(UrlFacts, OnlyRedisCannotHoldLeases)
{
    for (const char *url :
         {"postgres://h", "etcd://h", "etcds://h", "zookeeper://h", "zookeepers://h", "host=h"})
        EXPECT_TRUE(inspect_url(url).can_hold_leases) << url;
    EXPECT_FALSE(inspect_url("redis://h").can_hold_leases);
    EXPECT_FALSE(inspect_url("rediss://h").can_hold_leases);
}

TEST(OpenStore, EveryCallOnAnUnusableUrlSaysWhy)
{
    const auto store = open_store({"etcd:///p", "", "", false});
    PollDeadline deadline(std::chrono::seconds(1));
    for (const Reply &reply : {store->read("a/b", deadline), store->swap("a/b", {}, "1", deadline),
                               store->check_space(deadline)}) {
        EXPECT_EQ(reply.status, Reply::Status::failed);
        EXPECT_EQ(reply.error, "The URL lacks a host.");
    }
}

} // namespace
} // namespace snowflake
