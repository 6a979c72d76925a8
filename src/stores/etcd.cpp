// etcd as a store, through its JSON gateway: a record is a key, its version is the key's
// mod_revision, and a swap is a transaction that compares that revision.
//
// The gateway writes 64-bit numbers as strings and leaves out fields that are false, zero or empty.
#include <nlohmann/json.hpp>

#include "stores/base64.h"
#include "stores/etcd_http.h"
#include "stores/link.h"
#include "stores/url.h"

namespace snowflake
{
namespace
{

using Json = nlohmann::json;

constexpr int default_port = 2379;
constexpr long http_ok = 200;

std::string parameter(const Url &url, const std::string &name)
{
    const auto found = url.parameters.find(name);
    return found == url.parameters.end() ? "" : found->second;
}

class EtcdLink final : public Link
{
public:
    // The token lasts as long as the link. Once it has expired, the read that begins every call
    // fails, and the link that replaces this one authenticates again.
    EtcdLink(const Url &url, const Endpoint &endpoint, Deadline &deadline)
        : http_((url.scheme == "etcds" ? "https://" : "http://") + endpoint.name(),
                {parameter(url, "cacert"), parameter(url, "cert"), parameter(url, "key")}),
          prefix_(url.path + "/")
    {
        if (url.user.empty() && url.password.empty())
            return;
        const Json answer = call("/v3/auth/authenticate",
                                 {{"name", url.user}, {"password", url.password}}, deadline);
        http_.add_header("Authorization: " + answer.at("token").get<std::string>());
    }

    // A range request is linearizable unless it asks to be serializable.
    std::optional<Record> read(const std::string &key, Deadline &deadline) override
    {
        const Json answer = call("/v3/kv/range", {{"key", base64_encode(prefix_ + key)}}, deadline);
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

private:
    Json call(const std::string &path, const Json &request, Deadline &deadline)
    {
        // By default, invalid UTF-8 in a password would be quoted in an exception.
        const HttpResponse response = http_.post(
            path, request.dump(-1, ' ', false, Json::error_handler_t::replace), deadline);
        Json answer = Json::parse(response.body, nullptr, false);

        // "Absent" and "conflict" are told by missing fields, so the header must vouch that the
        // answer is etcd's.
        if (response.status == http_ok && answer.contains("header"))
            return answer;
        const std::string why = answer.contains("message") ? answer.at("message").get<std::string>()
                                                           : "the reply is not from etcd's API";
        throw LinkError(why + " (HTTP " + std::to_string(response.status) + ")");
    }

    HttpClient http_;
    std::string prefix_;
};

void check_parameters(const Url &url)
{
    if (url.scheme == "etcd" && !url.parameters.empty())
        throw BadUrl("An etcd:// URL takes no parameters. For TLS, use etcds://.");
    for (const auto &[name, value] : url.parameters)
        if (name != "cacert" && name != "cert" && name != "key")
            throw BadUrl("An etcds:// URL takes only the parameters cacert, cert and key.");
    if (url.parameters.count("key") > url.parameters.count("cert"))
        throw BadUrl("The URL gives key without cert.");
}

} // namespace

Service etcd_service(const StoreOptions &options)
{
    Url url = parse_url(options.url, default_port);
    check_parameters(url);

    Service service;
    service.facts.has_password = !url.password.empty();
    service.facts.names_files = !url.parameters.empty();
    url.override_login(options.user, options.password);

    for (const Endpoint &endpoint : url.endpoints) {
        const auto connect = [url, endpoint](Deadline &deadline) {
            return std::make_unique<EtcdLink>(url, endpoint, deadline);
        };
        service.routes.push_back({endpoint.name(), connect});
    }
    return service;
}

} // namespace snowflake
