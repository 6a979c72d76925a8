// The table of URL schemes. stores.mk defines WITH_STORE_<name> for each adapter that it builds.
#include "stores/adapters/adapters.h"
#include "stores/adapters/link.h"
#include "stores/adapters/url.h"

namespace snowflake
{
namespace
{

using Adapter = Service (*)(const StoreOptions &);

#ifdef WITH_STORE_postgresql
constexpr Adapter postgresql = postgresql_service;
#else
constexpr Adapter postgresql = nullptr;
#endif

#ifdef WITH_STORE_etcd
constexpr Adapter etcd = etcd_service;
#else
constexpr Adapter etcd = nullptr;
#endif

#ifdef WITH_STORE_zookeeper
constexpr Adapter zookeeper = zookeeper_service;
#else
constexpr Adapter zookeeper = nullptr;
#endif

#ifdef WITH_STORE_redis
constexpr Adapter redis = redis_service;
#else
constexpr Adapter redis = nullptr;
#endif

struct Scheme {
    std::string_view name;
    Adapter adapter;
    const char *package;
    bool can_hold_leases;
};

constexpr const char *etcd_packages = "libcurl4-openssl-dev and nlohmann-json3-dev";
constexpr const char *zookeeper_packages = "libzookeeper-st-dev and libssl-dev";
constexpr const char *redis_packages = "libhiredis-dev and libssl-dev";

constexpr Scheme schemes[] = {
    {"postgresql", postgresql, "libpq-dev", true},
    {"postgres", postgresql, "libpq-dev", true},
    {"etcd", etcd, etcd_packages, true},
    {"etcds", etcd, etcd_packages, true},
    {"zookeeper", zookeeper, zookeeper_packages, true},
    {"zookeepers", zookeeper, zookeeper_packages, true},
    {"zk", zookeeper, zookeeper_packages, true},
    {"redis", redis, redis_packages, false},
    {"rediss", redis, redis_packages, false},
};

// Other clients' schemes, which cannot simply be taken for ours. JDBC's ssl=true checks the server,
// and libpq's does not.
constexpr std::pair<std::string_view, const char *> foreign_schemes[] = {
    {"http", "For etcd, write etcd:// in place of http://."},
    {"https", "For etcd, write etcds:// in place of https://."},
    {"jdbc:postgresql", "Write postgresql:// in place of jdbc:postgresql://, and "
                        "sslmode=verify-full in place of ssl=true."},
};

const Scheme &find_scheme(const std::string &name)
{
    for (const Scheme &scheme : schemes)
        if (scheme.name == name)
            return scheme;

    const std::string problem = "The URL's scheme is not that of a store. ";
    for (const auto &[foreign_name, remedy] : foreign_schemes)
        if (foreign_name == name)
            throw BadUrl(problem + remedy);
    throw BadUrl(problem + "Use postgresql://, etcd://, zookeeper:// or redis://, or for TLS "
                           "etcds://, zookeepers:// or rediss://.");
}

// The result has no routes if the URL is unusable.
Service find_service(StoreOptions options)
{
    Service service;
    try {
        options.url = normalize_url(options.url);
        const Scheme scheme = find_scheme(url_scheme(options.url));
        if (scheme.adapter != nullptr)
            service = scheme.adapter(options);
        else
            service.facts.missing_package = scheme.package;
        service.facts.can_hold_leases = scheme.can_hold_leases;
    } catch (const BadUrl &error) {
        service.facts.problem = error.what();
    }
    return service;
}

class UnusableStore final : public Store
{
public:
    explicit UnusableStore(std::string why) : reply_{Reply::Status::failed, {}, std::move(why)} {}

    Reply read(const std::string &, Deadline &) override { return reply_; }

    Reply swap(const std::string &, const std::optional<Record> &, const std::string &,
               Deadline &) override
    {
        return reply_;
    }

    Reply check_space(Deadline &) override { return reply_; }

private:
    Reply reply_;
};

} // namespace

UrlFacts inspect_url(const std::string &url)
{
    UrlFacts facts = find_service({url, {}, {}, false}).facts;
    facts.has_password = has_password(url);
    return facts;
}

std::unique_ptr<Store> open_store(const StoreOptions &options)
{
    Service service = find_service(options);
    if (!service.facts.problem.empty())
        return std::make_unique<UnusableStore>(service.facts.problem);
    if (!service.facts.missing_package.empty())
        return std::make_unique<UnusableStore>("pg_snowflake was built without " +
                                               service.facts.missing_package + ".");
    return make_failover_store(std::move(service), options);
}

#ifdef WITH_STORE_postgresql
constexpr auto *inquire = begin_inquiry;
#else
constexpr decltype(&begin_inquiry) inquire = nullptr;
#endif

extern "C" [[gnu::visibility("default")]] const StoreAdapters pg_snowflake_adapters{
    inspect_url, open_store, inquire};

} // namespace snowflake
