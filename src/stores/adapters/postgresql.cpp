// PostgreSQL as a store: a record is a row of public.pg_snowflake_record, and a swap is one
// conditional statement. The URL is libpq's.
//
// Each request is one transaction that brings its own settings. Nothing is set for the session,
// which a pooler may lend to others in between.
//
// The store's backend does not notice that its client has gone while it waits. statement_timeout
// ends a wait for a lock, but not the commit's wait for a synchronous standby. That takes a cancel,
// and libpq before 17 can only send one by blocking for as long as the server is silent. So each
// request begins with a comment that gives its process, its number there and how long its client
// waits, and each new connection cancels the requests that nobody waits for.

#include <unistd.h>

#include <cstdint>
#include <random>
#include <set>

#include "stores/adapters/link.h"
#include "stores/adapters/postgresql_client.h"
#include "stores/adapters/postgresql_history.h"
#include "stores/adapters/postgresql_standbys.h"
#include "stores/adapters/postgresql_table.h"

namespace snowflake
{
namespace
{

constexpr std::string_view insufficient_privilege = "42501";
constexpr const char *run_as_superuser = "As a superuser in the store's database, run:";
constexpr const char *on_the_schema = "USAGE, CREATE ON SCHEMA public";
constexpr const char *on_the_language = "USAGE ON LANGUAGE plpgsql";
constexpr const char *on_the_table = "SELECT, INSERT, UPDATE ON public.pg_snowflake_record";

// Behind a pooler each request can reach another server, so each read also asks whether the server
// is a primary and is durable.
constexpr const char *select_server =
    "SELECT pg_is_in_recovery(), current_setting('fsync')::boolean, relpersistence = 'p',"
    " current_setting('synchronous_standby_names')"
    " FROM pg_class WHERE oid = 'public.pg_snowflake_record'::regclass; ";
enum ServerColumn { standby_column, fsync_column, logged_column, synchronous_names_column };

// The results of a read, after the preamble's. The last two are not asked for with allow_unsafe.
enum ReadResult { records_result = 1, server_result, senders_result, history_result };

// Tells this process's requests from those of every other, on any machine.
std::string process_token()
{
    static const std::string random = [] {
        std::random_device device;
        return std::to_string(device()) + "-" + std::to_string(device());
    }();
    return random + "-" + std::to_string(getpid());
}

// The number of this process's latest request.
std::uint64_t latest_request = 0;

// The start of every request, whose settings outrank whatever the role, the database or the URL has
// set. Above READ COMMITTED, losing a race would be an error and not a conflict. The search path
// keeps others' operators and types out. client_min_messages lets the WARNING through that is the
// only sign of a cancelled wait for a standby.
std::string preamble(Deadline &deadline)
{
    const std::string limit = std::to_string(deadline.remaining().count() + 1);
    return "/* pg_snowflake " + process_token() + " " + std::to_string(++latest_request) + " " +
           limit +
           " */ SET TRANSACTION ISOLATION LEVEL READ COMMITTED;"
           " SELECT pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true),"
           " pg_catalog.set_config('synchronous_commit', 'on', true),"
           " pg_catalog.set_config('client_min_messages', 'warning', true),"
           " pg_catalog.set_config('statement_timeout', '" +
           limit + "', true); ";
}

// A process has one request at a time, so its earlier ones are abandoned. Its later ones must be
// spared, because this statement may be abandoned too, and run when the process has moved on.
std::string cancel_abandoned_requests()
{
    return "SELECT pg_cancel_backend(pid) FROM pg_stat_activity"
           " WHERE usename = session_user AND state = 'active' AND pid <> pg_backend_pid()"
           " AND CASE WHEN query ~ '^/[*] pg_snowflake [0-9-]+ [0-9]{1,18} [0-9]{1,9} [*]/'"
           " THEN split_part(query, ' ', 3) = '" +
           process_token() +
           "' AND split_part(query, ' ', 4)::bigint <= " + std::to_string(latest_request) +
           " OR clock_timestamp() >"
           " query_start + split_part(query, ' ', 5)::integer * interval '1 ms' END";
}

// The preamble's row is number 0.
const Rows &rows_of(const Answer &answer, size_t statement)
{
    if (answer.rows.size() <= statement)
        throw LinkError("unexpected reply");
    return answer.rows[statement];
}

// Whether the server has denied a function, or lacks it, as a hosted one may.
bool is_withheld(const Answer &answer)
{
    return answer.sqlstate.rfind("42", 0) == 0 || answer.sqlstate.rfind("0A", 0) == 0;
}

void check_durability(const Rows &row)
{
    std::string problems, remedies;
    const auto add = [&](const char *problem, const std::string &remedy) {
        problems.append(problems.empty() ? "" : ", and ").append(problem);
        remedies.append(remedies.empty() ? "" : " ").append(remedy);
    };
    if (!row.is_true(fsync_column))
        add("fsync is off", "Set fsync to on in the store's server, and reload its configuration.");
    if (!row.is_true(logged_column))
        add("the table pg_snowflake_record is unlogged",
            std::string(run_as_superuser) + " ALTER TABLE public.pg_snowflake_record SET LOGGED;");
    if (!problems.empty())
        throw LinkError(problems, remedies, StoreFault::unsafe);
}

[[noreturn]] void refuse_standby(const std::string &name)
{
    throw LinkError("the server has an asynchronous standby, \"" + name +
                        "\", which would repeat values if it were promoted",
                    "Make the store's commits wait for all of its standbys: set its "
                    "synchronous_standby_names to 'N (name, ...)', with their number and their "
                    "names. A \"*\" would also match subscribers and WAL archivers. If this one "
                    "only archives WAL, grant the login pg_read_all_stats, which lets it see that.",
                    StoreFault::unsafe);
}

class PostgresLink final : public Link
{
public:
    PostgresLink(const Keywords &keywords, bool require_password, bool allow_unsafe,
                 Deadline &deadline)
        : client_(keywords, deadline), allow_unsafe_(allow_unsafe)
    {
        // Without this, an unprivileged user could borrow the identity of the server's own account
        // through trust, peer or certificate authentication.
        if (require_password && !client_.used_password())
            throw LinkError("a password is required, but the server did not ask for one");

        // The table is created only if it is missing, so a role that was granted the table needs no
        // right to create it. A role that may not cancel requests can still use the store.
        const Answer answer =
            run("SELECT to_regclass('public.pg_snowflake_record') IS NOT NULL, " +
                    std::string(may_see_label) + "; " + cancel_abandoned_requests(),
                deadline);
        if (answer.sqlstate != insufficient_privilege || answer.rows.size() < 2)
            check(answer, on_the_schema);
        if (!rows_of(answer, 1).is_true(0))
            check(run(create_table, deadline), on_the_schema);
        if (!allow_unsafe_)
            safety_questions_ = select_senders + select_history(rows_of(answer, 1).is_true(1));
    }

    std::optional<Record> read(const std::string &key, Deadline &deadline) override
    {
        const Answer answer =
            run(on_plain_table(client_, select_records(client_, {key, history_key, restored_key})) +
                    select_server + safety_questions_,
                deadline);
        if (answer.rows.size() <= server_result)
            check(answer, on_the_table);
        if (rows_of(answer, server_result).is_true(standby_column))
            throw LinkError("the server is a read-only standby");
        if (is_withheld(answer))
            throw LinkError("could not check the server's standbys and history: " + answer.error,
                            "Let the login call that function, as every role may by default.",
                            StoreFault::unsafe);
        check(answer, on_the_table);
        if (!allow_unsafe_)
            check_safety(answer, deadline);
        const auto row = find_row(rows_of(answer, records_result), key);
        return row ? std::optional{row->record} : std::nullopt;
    }

    std::optional<std::string> write_if(const std::string &key,
                                        const std::optional<Record> &expected,
                                        const std::string &value, Deadline &deadline) override
    {
        const std::string key_text = typed_literal(client_, key);
        const std::string value_text = typed_literal(client_, value);
        const std::string statement =
            expected
                ? "UPDATE public.pg_snowflake_record r SET value = " + value_text +
                      ", version = version + 1 WHERE key = " + key_text +
                      " AND version = " + typed_literal(client_, expected->version, "bigint")
                : "INSERT INTO public.pg_snowflake_record AS r (key, value, version) VALUES (" +
                      key_text + ", " + value_text + ", 1) ON CONFLICT (key) DO NOTHING";
        const Answer answer =
            run(on_plain_table(client_, statement + " RETURNING version, " + is_checked_table),
                deadline);
        check(answer, on_the_table);

        // The warning about a cancelled wait for a standby has no SQLSTATE of its own and its text
        // is translated, so any warning counts.
        if (!answer.warning.empty())
            throw LinkError("the write may not be durable: " + answer.warning);
        const Rows &row = rows_of(answer, 1);
        return row.has(0) ? std::optional{row.text(0)} : std::nullopt;
    }

private:
    Answer run(const std::string &statements, Deadline &deadline)
    {
        return client_.run(preamble(deadline) + statements, deadline);
    }

    // The history comes first, so that a restore is on record before a restart for another cure
    // hides it.
    void check_safety(const Answer &answer, Deadline &deadline)
    {
        const Rows &server = rows_of(answer, server_result);
        const Rows &senders = rows_of(answer, senders_result);
        const std::string synchronous_names = server.text(synchronous_names_column);
        const auto standby = asynchronous_standby(senders, synchronous_names);
        const History history(rows_of(answer, records_result), rows_of(answer, history_result),
                              !synchronous_names.empty() && !standby, is_being_backed_up(senders));
        if (const std::string update = history.update(client_); !update.empty())
            check(run(update, deadline), on_the_table);
        history.check();
        check_durability(server);
        if (standby)
            refuse_standby(*standby);
    }

    void check(const Answer &answer, const std::string &privileges) const
    {
        if (answer.sqlstate == wrong_object_type)
            throw LinkError(answer.error + ", so its owner could run code as this login",
                            "Make it a plain table again, with its rows, its three columns and its "
                            "primary key, and nothing else.",
                            StoreFault::unfit);
        if (answer.sqlstate == insufficient_privilege) {
            const bool lacks_language = answer.error.find("plpgsql") != std::string::npos;
            const std::string missing = lacks_language ? on_the_language : privileges;
            throw LinkError(answer.error, run_as_superuser + (" GRANT " + missing) + " TO " +
                                              client_.quoted_user() + ";");
        }
        if (!answer.sqlstate.empty())
            throw LinkError(answer.error);
    }

    PostgresClient client_;
    bool allow_unsafe_;
    std::string safety_questions_; // the statements that follow each read
};

constexpr int default_port = 5432;

Keywords parse_keywords(const std::string &url)
{
    // libpq's own message would quote the URL.
    const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> options(
        PQconninfoParse(url.c_str(), nullptr), PQconninfoFree);
    if (!options)
        throw BadUrl("The URL is not a connection string that libpq accepts. Write it as "
                     "postgresql://user@host:5432/dbname?sslmode=verify-full, with libpq's "
                     "parameters in lower case.");

    // Empty values stay, though libpq ignores them: "password=" can override a password that the
    // URL still shows.
    Keywords keywords;
    for (const PQconninfoOption *option = options.get(); option->keyword != nullptr; option++)
        if (option->val != nullptr)
            keywords[option->keyword] = option->val;
    return keywords;
}

UrlFacts inspect_keywords(const Keywords &keywords)
{
    const std::set<std::string_view> files = {"passfile", "service",   "servicefile",
                                              "sslcert",  "sslkey",    "sslrootcert",
                                              "sslcrl",   "sslcrldir", "sslkeylogfile"};
    UrlFacts facts;
    for (const auto &[name, value] : keywords)
        facts.names_files |= files.count(name) != 0 && !value.empty();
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

Route route_to(const Keywords &keywords, const StoreOptions &options)
{
    const std::string &host = keywords.at("host");
    const std::string &hostaddr = keywords.at("hostaddr");
    const int port = std::stoi(keywords.at("port"));

    // libpq keeps the host's name for the certificate and the password file.
    const auto connect = [=](const Endpoint &address, Deadline &deadline) {
        // libpq would look for a missing password in the files of the server's own account.
        if (options.require_password && options.password.empty())
            throw LinkError("a password is required, but none was given");
        Keywords at_address = keywords;
        if (!address.is_unix_socket())
            at_address["hostaddr"] = address.host;
        return std::make_unique<PostgresLink>(at_address, options.require_password,
                                              options.allow_unsafe, deadline);
    };
    return {Endpoint{host.empty() ? hostaddr : host, port}.name(),
            {hostaddr.empty() ? host : hostaddr, port},
            connect};
}

} // namespace

Service postgresql_service(const StoreOptions &options)
{
    Keywords keywords = parse_keywords(options.url);
    Service service{inspect_keywords(keywords), {}, true};

    if (!options.user.empty())
        keywords["user"] = options.user;
    if (!options.password.empty())
        keywords["password"] = options.password;
    keywords["fallback_application_name"] = "pg_snowflake";
    keywords["target_session_attrs"] = "read-write"; // a standby's reads are stale

    for (const Keywords &host : split_by_host(keywords))
        service.routes.push_back(route_to(host, options));
    return service;
}

} // namespace snowflake
