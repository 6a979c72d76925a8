// etcd as a store, through its JSON gateway: a record is a key, its version is the key's
// mod_revision, and a swap is a transaction that compares that revision.
//
// The gateway writes 64-bit numbers as strings and leaves out fields that are false, zero or empty.
#include <nlohmann/json.hpp>

#include "stores/adapters/etcd_http.h"
#include "stores/adapters/link.h"

namespace snowflake
{
namespace
{

using Json = nlohmann::json;

constexpr int default_port = 2379;
constexpr const char *tls_scheme = "etcds";
constexpr long http_ok = 200;
constexpr long http_not_found = 404;

// etcd's own client knows its errors by their texts too.
constexpr std::string_view authentication_is_off = "etcdserver: authentication is not enabled";
constexpr std::string_view out_of_space = "etcdserver: mvcc: database space exceeded";

// The value of a gauge that has no labels, in Prometheus's text format, or 0.
double gauge(const std::string &metrics, const std::string &name)
{
    for (const std::string_view line : split(metrics, '\n')) {
        if (line.rfind(name + " ", 0) == 0)
            return Json::parse(line.substr(name.size())).get<double>();
    }
    return 0;
}

std::string in_megabytes(double bytes)
{
    return std::to_string(static_cast<int64_t>(bytes / (1 << 20))) + " MB";
}

std::string message_in(const Json &answer)
{
    return answer.contains("message") ? answer.at("message").get<std::string>() : "";
}

class EtcdLink final : public Link
{
public:
    EtcdLink(const Destination &to, Deadline &deadline)
        : origin_((to.url.scheme == tls_scheme ? "https://" : "http://") + to.host.name()),
          http_(origin_, to.address, tls_files_of(to.url, tls_scheme).value_or(TlsFiles{})),
          prefix_(to.url.path + "/"), allow_unsafe_(to.allow_unsafe)
    {
        if (!to.url.user.empty() || !to.url.password.empty())
            log_in(to.url, deadline);
    }

    // A range request is linearizable unless it asks to be serializable.
    std::optional<Record> read(const std::string &key, Deadline &deadline) override
    {
        const Json answer = call("/v3/kv/range", {{"key", base64_encode(prefix_ + key)}}, deadline);
        if (!allow_unsafe_ && http_.connections_made() != connections_checked_)
            check_durability(deadline);
        if (!answer.contains("kvs") || answer.at("kvs").empty())
            return std::nullopt;
        const Json &found = answer.at("kvs").at(0);
        return Record{base64_decode(found.value("value", "")),
                      found.at("mod_revision").get<std::string>()};
    }

    // An absent key has revision 0. The gateway ignores a field that it does not know, so a
    // misspelling here would make the write unconditional.
    std::optional<std::string> write_if(const std::string &key,
                                        const std::optional<Record> &expected,
                                        const std::string &value, Deadline &deadline) override
    {
        const std::string name = base64_encode(prefix_ + key);
        const Json unchanged = {{"key", name},
                                {"target", "MOD"},
                                {"result", "EQUAL"},
                                {"mod_revision", expected ? expected->version : "0"}};
        const Json put = {{"request_put", {{"key", name}, {"value", base64_encode(value)}}}};
        const Json answer = call(
            "/v3/kv/txn", {{"compare", Json::array({unchanged})}, {"success", Json::array({put})}},
            deadline);
        if (!answer.value("succeeded", false))
            return std::nullopt;
        return answer.at("header").at("revision").get<std::string>();
    }

    // The quota counts the file's size, which only a defragmentation lowers.
    void check_space(Deadline &deadline) override
    {
        const std::string metrics = http_.get("/metrics", deadline).body;
        const double size = gauge(metrics, "etcd_mvcc_db_total_size_in_bytes");
        const double quota = gauge(metrics, "etcd_server_quota_backend_bytes");
        if (quota <= 0 || size < quota / 2)
            return;
        read("", deadline); // for the current revision
        throw LinkError("etcd's database has " + in_megabytes(size) +
                            ", and will take no writes at " + in_megabytes(quota),
                        how_to_make_room(), StoreFault::full);
    }

private:
    // Looks for --unsafe-no-fsync. etcd shows its command line, but not the options that it has
    // from a file or the environment. A proxy in front of etcd may show nothing.
    void check_durability(Deadline &deadline)
    {
        const Json variables = Json::parse(http_.get("/debug/vars", deadline).body, nullptr, false);
        connections_checked_ = http_.connections_made();
        if (!variables.contains("cmdline"))
            return;
        for (const Json &word : variables.at("cmdline")) {
            const auto parts = split(word.get_ref<const std::string &>(), '=');
            const bool is_off = parts.size() > 1 && parts[1].find_first_of("0fF") == 0;
            if ((parts[0] == "--unsafe-no-fsync" || parts[0] == "-unsafe-no-fsync") && !is_off)
                throw LinkError("etcd runs with --unsafe-no-fsync",
                                "Restart etcd without --unsafe-no-fsync.", StoreFault::unsafe);
        }
    }

    // The token lasts as long as the link. Once it has expired, or authentication has been turned
    // on, the read that begins every call fails, and the link that replaces this one logs in again.
    void log_in(const Url &url, Deadline &deadline)
    {
        const Json answer = call("/v3/auth/authenticate",
                                 {{"name", url.user}, {"password", url.password}}, deadline);
        if (answer.contains("token"))
            http_.add_header("Authorization: " + answer.at("token").get<std::string>());
    }

    std::string how_to_make_room() const
    {
        const std::string etcdctl = " etcdctl --endpoints=" + origin_;
        return "etcd keeps every old version of a key until it is compacted. As its administrator, "
               "run:" +
               etcdctl + " compact --physical " + std::to_string(revision_) + ";" + etcdctl +
               " defrag --cluster;" + etcdctl +
               " alarm disarm; Then start each member with --auto-compaction-retention=1h.";
    }

    Json call(const std::string &path, const Json &request, Deadline &deadline)
    {
        // By default, invalid UTF-8 in a password would be quoted in an exception.
        const HttpResponse response = http_.post(
            path, request.dump(-1, ' ', false, Json::error_handler_t::replace), deadline);
        Json answer = Json::parse(response.body, nullptr, false);

        // "Absent" and "conflict" are told by missing fields, so the header must vouch that the
        // answer is etcd's.
        if (response.status == http_ok && answer.contains("header")) {
            revision_ = std::stoll(answer.at("header").value("revision", "0"));
            return answer;
        }
        const std::string message = message_in(answer);
        if (message == authentication_is_off && path == "/v3/auth/authenticate")
            return answer;

        const std::string why = (message.empty() ? "the reply is not from etcd's API" : message) +
                                " (HTTP " + std::to_string(response.status) + ")";
        if (message == out_of_space)
            throw LinkError(why, how_to_make_room(), StoreFault::full);
        if (response.status == http_not_found)
            throw LinkError(why, "Check that the URL has etcd's port for clients, and not the one "
                                 "for peers. If etcd is started with --config-file, add the line "
                                 "\"enable-grpc-gateway: true\" to that file, and restart it.");
        throw LinkError(why);
    }

    std::string origin_;
    HttpClient http_;
    std::string prefix_;
    bool allow_unsafe_;
    long connections_checked_ = 0;
    int64_t revision_ = 0; // of the whole store, at the last reply
};

} // namespace

Service etcd_service(const StoreOptions &options)
{
    Url url = parse_url(options.url, default_port);
    tls_files_of(url, tls_scheme); // checks the parameters
    return service_of<EtcdLink>(std::move(url), options);
}

} // namespace snowflake
