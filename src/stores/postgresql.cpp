// PostgreSQL as a store: a record is a row of public.pg_snowflake_record, and a swap is one
// conditional statement that commits by itself.
#include <libpq-fe.h>

#include <cstdio>
#include <set>

#include "core/url_secrets.h"
#include "stores/url.h"
#include "stores/waiting.h"

namespace snowflake
{
namespace
{

using Keywords = std::map<std::string, std::string>;
using Result = std::unique_ptr<PGresult, decltype(&PQclear)>;

constexpr int default_port = 5432;

// These outrank whatever the role, the database or the URL has set. The search path qualifies every
// operator and type. A cancelled wait for a standby is known only by its WARNING. Above READ
// COMMITTED, losing a race would be an error and not a conflict.
constexpr const char *set_up_session =
    "SELECT pg_catalog.to_regclass('public.pg_snowflake_record') IS NOT NULL,"
    " pg_catalog.set_config('search_path', 'pg_catalog', false),"
    " pg_catalog.set_config('synchronous_commit', 'on', false),"
    " pg_catalog.set_config('client_min_messages', 'warning', false),"
    " pg_catalog.set_config('default_transaction_isolation', 'read committed', false)";

// IF NOT EXISTS does not see a table whose creator has yet to commit. Losing that race gives one of
// three errors, depending on the catalog in which the two first meet.
constexpr const char *create_table =
    "DO $$BEGIN"
    " CREATE TABLE public.pg_snowflake_record"
    " (key text COLLATE \"C\" PRIMARY KEY, value text NOT NULL, version bigint NOT NULL);"
    " EXCEPTION WHEN duplicate_table OR duplicate_object OR unique_violation THEN NULL;"
    " END$$";

constexpr const char *select_record =
    "SELECT value, version FROM public.pg_snowflake_record WHERE key = $1";

constexpr const char *insert_record =
    "INSERT INTO public.pg_snowflake_record (key, value, version) VALUES ($1, $2, 1)"
    " ON CONFLICT (key) DO NOTHING RETURNING version";

constexpr const char *update_record =
    "UPDATE public.pg_snowflake_record SET value = $2, version = version + 1"
    " WHERE key = $1 AND version = $3 RETURNING version";

// libpq follows the cause with lines of advice.
std::string first_line(const char *message)
{
    return std::string(split(message, '\n').front());
}

std::string result_message(const PGresult *result)
{
    const char *primary = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    return first_line(primary != nullptr ? primary : PQresultErrorMessage(result));
}

class PostgresLink final : public Link
{
public:
    PostgresLink(const Keywords &keywords, bool require_password, Deadline &deadline)
    {
        connect(keywords, deadline);

        // Without this, an unprivileged user could borrow the identity of the server's own account
        // through trust, peer or certificate authentication.
        if (require_password && !PQconnectionUsedPassword(connection_.get()))
            throw LinkError("a password is required, but the server did not ask for one");

        // Looking first spares a role that was granted the table the right to create it.
        if (*PQgetvalue(run(set_up_session, {}, deadline).get(), 0, 0) != 't')
            run(create_table, {}, deadline);
    }

    std::optional<Record> read(const std::string &key, Deadline &deadline) override
    {
        const Result rows = run(select_record, {key.c_str()}, deadline);
        if (PQntuples(rows.get()) == 0)
            return std::nullopt;
        return Record{PQgetvalue(rows.get(), 0, 0), PQgetvalue(rows.get(), 0, 1)};
    }

    std::optional<std::string> write_if(const std::string &key,
                                        const std::optional<Record> &expected,
                                        const std::string &value, Deadline &deadline) override
    {
        warned_ = false;
        const Result rows =
            expected ? run(update_record, {key.c_str(), value.c_str(), expected->version.c_str()},
                           deadline)
                     : run(insert_record, {key.c_str(), value.c_str()}, deadline);

        // The warning about a cancelled wait for a standby has no SQLSTATE of its own and its text
        // is translated, so any warning counts.
        if (warned_)
            throw LinkError(std::string("the write may not be durable: ") + warning_);
        if (PQntuples(rows.get()) == 0)
            return std::nullopt;
        return PQgetvalue(rows.get(), 0, 0);
    }

private:
    // Called from libpq, so it must not throw.
    static void receive_notice(void *context, const PGresult *notice) noexcept
    {
        const char *severity = PQresultErrorField(notice, PG_DIAG_SEVERITY_NONLOCALIZED);
        const char *message = PQresultErrorField(notice, PG_DIAG_MESSAGE_PRIMARY);
        if (severity == nullptr || std::string_view(severity) != "WARNING")
            return;
        auto *link = static_cast<PostgresLink *>(context);
        link->warned_ = true;
        snprintf(link->warning_, sizeof link->warning_, "%s", message != nullptr ? message : "");
    }

    [[noreturn]] void fail() const
    {
        throw LinkError(first_line(PQerrorMessage(connection_.get())));
    }

    void connect(const Keywords &keywords, Deadline &deadline)
    {
        std::vector<const char *> names;
        std::vector<const char *> values;
        for (const auto &[name, value] : keywords) {
            names.push_back(name.c_str());
            values.push_back(value.c_str());
        }
        names.push_back(nullptr);
        values.push_back(nullptr);

        // dbname is not expanded, or it could carry keywords that the URL's inspection never saw.
        connection_.reset(PQconnectStartParams(names.data(), values.data(), 0));
        PGconn *connection = connection_.get();
        if (PQstatus(connection) == CONNECTION_BAD)
            fail();
        PQsetNoticeReceiver(connection, receive_notice, this);

        for (auto state = PGRES_POLLING_WRITING; state != PGRES_POLLING_OK;
             state = PQconnectPoll(connection)) {
            if (state == PGRES_POLLING_FAILED)
                fail();
            wait_until_ready(deadline, PQsocket(connection),
                             state == PGRES_POLLING_READING ? Deadline::readable
                                                            : Deadline::writable);
        }
        if (PQsetnonblocking(connection, 1) != 0)
            fail();
    }

    Result next_result(Deadline &deadline)
    {
        PGconn *connection = connection_.get();
        while (PQisBusy(connection)) {
            const int unsent = PQflush(connection);
            if (unsent < 0)
                fail();
            wait_until_ready(deadline, PQsocket(connection),
                             Deadline::readable | (unsent != 0 ? Deadline::writable : 0));
            if (!PQconsumeInput(connection))
                fail();
        }
        return {PQgetResult(connection), PQclear};
    }

    // A statement's rows are sent before it commits, so it has succeeded only when no error follows
    // them and the server is ready again.
    Result run(const char *statement, const std::vector<const char *> &parameters,
               Deadline &deadline)
    {
        if (!PQsendQueryParams(connection_.get(), statement, static_cast<int>(parameters.size()),
                               nullptr, parameters.data(), nullptr, nullptr, 0))
            fail();
        Result last(nullptr, PQclear);
        while (Result result = next_result(deadline)) {
            const auto status = PQresultStatus(result.get());
            if (status != PGRES_TUPLES_OK && status != PGRES_COMMAND_OK)
                throw LinkError(result_message(result.get()));
            last = std::move(result);
        }
        if (!last)
            fail();
        return last;
    }

    bool warned_ = false;
    char warning_[256] = "";
    std::unique_ptr<PGconn, decltype(&PQfinish)> connection_{nullptr, PQfinish};
};

Keywords parse_keywords(const std::string &url)
{
    // libpq's own message would quote the URL.
    const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> options(
        PQconninfoParse(url.c_str(), nullptr), PQconninfoFree);
    if (!options)
        throw BadUrl("The URL is not a connection URI that libpq accepts.");

    // Empty values stay, though libpq ignores them: "password=" can override a password that the
    // URL still shows.
    Keywords keywords;
    for (const PQconninfoOption *option = options.get(); option->keyword != nullptr; option++)
        if (option->val != nullptr)
            keywords[option->keyword] = option->val;
    return keywords;
}

UrlFacts inspect_keywords(const Keywords &keywords, const std::string &url)
{
    std::string masked = url;
    mask_passwords(masked.data());

    const std::set<std::string_view> secrets(secret_parameters.begin(), secret_parameters.end());
    const std::set<std::string_view> files = {"passfile", "service",   "servicefile",
                                              "sslcert",  "sslkey",    "sslrootcert",
                                              "sslcrl",   "sslcrldir", "sslkeylogfile"};
    UrlFacts facts;
    for (const auto &[name, value] : keywords) {
        facts.has_password |= secrets.count(name) != 0 && (!value.empty() || masked != url);
        facts.names_files |= files.count(name) != 0 && !value.empty();
    }
    return facts;
}

// One set of keywords for each host. Given the whole list, libpq would never leave a silent host.
std::vector<Keywords> split_by_host(Keywords keywords)
{
    const auto hosts = split(keywords["host"], ',');
    const auto addresses = split(keywords["hostaddr"], ',');
    const auto ports = split(keywords["port"], ',');
    const std::size_t count = std::max(hosts.size(), addresses.size());
    const auto fits = [count](const auto &list) {
        return list.size() == count || (list.size() == 1 && list[0].empty());
    };
    if (!fits(hosts) || !fits(addresses) || (ports.size() != count && ports.size() != 1))
        throw BadUrl("The URL's lists of hosts, addresses and ports differ in length.");

    std::vector<Keywords> result(count, keywords);
    for (std::size_t i = 0; i < count; i++) {
        const auto entry = [i](const auto &list) { return list[list.size() == 1 ? 0 : i]; };
        if (entry(hosts).empty() && entry(addresses).empty())
            throw BadUrl("The URL lacks a host.");
        result[i]["host"] = entry(hosts);
        result[i]["hostaddr"] = entry(addresses);
        result[i]["port"] = std::to_string(parse_port(entry(ports), default_port));
    }
    return result;
}

std::string endpoint_name(const Keywords &keywords)
{
    const std::string &host = keywords.at("host");
    return Endpoint{host.empty() ? keywords.at("hostaddr") : host, std::stoi(keywords.at("port"))}
        .name();
}

} // namespace

Service postgresql_service(const StoreOptions &options)
{
    Keywords keywords = parse_keywords(options.url);
    Service service{inspect_keywords(keywords, options.url), {}};

    if (!options.user.empty())
        keywords["user"] = options.user;
    if (!options.password.empty())
        keywords["password"] = options.password;
    keywords["fallback_application_name"] = "pg_snowflake";
    keywords["target_session_attrs"] = "read-write"; // a standby's reads are stale

    // libpq would look for a missing password in the files of the server's own account.
    const bool required = options.require_password;
    const bool missing = required && options.password.empty();

    for (const Keywords &host : split_by_host(keywords)) {
        const auto connect = [host, required, missing](Deadline &deadline) {
            if (missing)
                throw LinkError("a password is required, but none was given");
            return std::make_unique<PostgresLink>(host, required, deadline);
        };
        service.routes.push_back({endpoint_name(host), connect});
    }
    return service;
}

} // namespace snowflake
