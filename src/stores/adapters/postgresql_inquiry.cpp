#include "stores/adapters/inquiry.h"

#include <netdb.h>
#include <poll.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <future>
#include <list>
#include <thread>

#include "stores/adapters/link.h"
#include "stores/adapters/postgresql_client.h"

namespace snowflake
{
namespace
{

using Addresses = std::vector<std::string>;

// Each call has a socket or a thread.
constexpr size_t most_calls = 64;

constexpr Millis pause_when_full{20};

constexpr std::array commands{"SHOW pg_snowflake.worker_id", "SHOW pg_snowflake.datacenter_id",
                              "SHOW pg_snowflake.machine_id"};

Addresses look_up(const std::string &host, int flags)
{
    addrinfo hints{};
    hints.ai_socktype = SOCK_STREAM;
    hints.ai_flags = flags;
    addrinfo *list = nullptr;
    if (getaddrinfo(host.c_str(), nullptr, &hints, &list) != 0)
        return {};
    const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(list, freeaddrinfo);

    Addresses found;
    for (const addrinfo *entry = list; entry != nullptr; entry = entry->ai_next) {
        if (char text[NI_MAXHOST]; getnameinfo(entry->ai_addr, entry->ai_addrlen, text, sizeof text,
                                               nullptr, 0, NI_NUMERICHOST) == 0)
            found.emplace_back(text);
    }
    return found;
}

// getaddrinfo() has no time limit, so it gets a thread that nobody waits for. That thread calls
// nothing else, and takes none of the process's signals.
std::future<Addresses> look_up_aside(const std::string &host)
{
    struct BlockedSignals {
        BlockedSignals()
        {
            sigset_t all;
            sigfillset(&all);
            pthread_sigmask(SIG_SETMASK, &all, &before);
        }
        ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }

        sigset_t before{};
    } const blocked;

    std::packaged_task<Addresses()> task([host] { return look_up(host, 0); });
    std::future<Addresses> result = task.get_future();
    std::thread(std::move(task)).detach();
    return result;
}

// Empty if the string is malformed.
Keywords parse_conninfo(const std::string &conninfo)
{
    const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> options(
        PQconninfoParse(conninfo.c_str(), nullptr), PQconninfoFree);
    Keywords keywords;
    for (auto *option = options.get(); option != nullptr && option->keyword != nullptr; ++option) {
        if (option->val != nullptr && option->val[0] != '\0')
            keywords[option->keyword] = option->val;
    }
    return keywords;
}

// A set of keywords for each host, since libpq would try them in turn and stop at the first.
std::vector<Keywords> split_hosts(const Keywords &keywords)
{
    std::vector<Keywords> hosts{keywords};
    for (const char *name : {"host", "hostaddr", "port"}) {
        const auto list = keywords.find(name);
        if (list == keywords.end())
            continue;
        const auto items = split(list->second, ',');
        if (items.size() > hosts.size() && name != std::string_view("port"))
            hosts.resize(std::min(items.size(), most_calls), Keywords(hosts.front()));
        for (size_t index = 0; index < hosts.size(); ++index)
            hosts[index][name] = items[std::min(index, items.size() - 1)];
    }
    return hosts;
}

// The conversation with one address.
struct Call {
    enum Stage { resolving, due, connecting, asking, over };

    Call(size_t question, Keywords keywords, bool must_use_password)
        : keywords(std::move(keywords)),
          must_use_password(must_use_password), response{question, "", 0, false, {}}
    {
    }

    void connect();
    void go_on_connecting();
    bool has_ids();

    Keywords keywords;
    bool must_use_password;
    Response response;

    Stage stage = due;
    size_t asked = 0; // how many of the commands have been sent
    std::future<Addresses> addresses;
    SteadyClock::time_point not_before;
    Connection connection{nullptr, PQfinish};
    PostgresPollingStatusType polling = PGRES_POLLING_WRITING;
};

void Call::connect()
{
    connection = start_connection(keywords);
    PQsetErrorVerbosity(connection.get(), PQERRORS_VERBOSE);
    PQsetNoticeReceiver(
        connection.get(), [](void *, const PGresult *) {}, nullptr);
    polling = PGRES_POLLING_WRITING;
    stage = PQstatus(connection.get()) == CONNECTION_BAD ? over : connecting;
}

void Call::go_on_connecting()
{
    PGconn *server = connection.get();
    const short event = polling == PGRES_POLLING_READING ? POLLIN : POLLOUT;
    if (pollfd socket{PQsocket(server), event, 0}; poll(&socket, 1, 0) <= 0)
        return;

    polling = PQconnectPoll(server);
    if (polling == PGRES_POLLING_FAILED) {
        // "Too many connections" may be due to an earlier inquiry's, which is just ending.
        stage = strstr(PQerrorMessage(server), " 53300: ") != nullptr ? due : over;
        not_before = SteadyClock::now() + pause_when_full;
    } else if (polling == PGRES_POLLING_OK) {
        const char *standby = PQparameterStatus(server, "in_hot_standby");
        response.is_standby = standby != nullptr && strcmp(standby, "on") == 0;
        response.process = PQbackendPID(server);
        response.address = std::string(PQhost(server)) + ":" + PQport(server);
        stage = must_use_password && PQconnectionUsedPassword(server) == 0 ? over : asking;
    }
}

// A physical replication connection takes one command at a time. A server that has not loaded the
// library logs an error for each setting that its configuration lacks.
bool Call::has_ids()
{
    PGconn *server = connection.get();
    const std::string &whole = response.ids[0];
    while (PQconsumeInput(server) != 0) {
        if (PQisBusy(server) != 0)
            return false;
        if (const Result result{PQgetResult(server), PQclear}) {
            if (PQntuples(result.get()) == 1 && PQnfields(result.get()) == 1 && asked > 0)
                response.ids[asked - 1] = PQgetvalue(result.get(), 0, 0);
            else if (PQresultStatus(result.get()) != PGRES_FATAL_ERROR)
                break;
        } else if (asked == commands.size() ||
                   (!whole.empty() && whole.find('-') == std::string::npos)) {
            stage = over;
            return true;
        } else if (PQsendQuery(server, commands[asked++]) == 0) {
            break;
        }
    }
    stage = over;
    return false;
}

class LibpqInquiry final : public Inquiry
{
public:
    void add(size_t index, const Question &question, const std::string &application_name)
    {
        Keywords keywords = parse_conninfo(question.conninfo);
        if (keywords.empty() || (question.must_use_password && keywords.count("password") == 0))
            return;
        keywords["application_name"] = application_name;
        keywords["target_session_attrs"] = "any";
        keywords["replication"] = question.is_logical ? "database" : "true";
        if (!question.is_logical)
            keywords["dbname"] = "replication"; // for the password file, as a standby has it

        for (Keywords &one : split_hosts(keywords)) {
            if (calls_.size() == most_calls)
                return;
            const std::string host = one["hostaddr"].empty() ? one["host"] : "";
            Call &call = calls_.emplace_back(index, std::move(one), question.must_use_password);
            if (!host.empty() && host[0] != '/' && host[0] != '@' &&
                look_up(host, AI_NUMERICHOST).empty()) {
                call.addresses = look_up_aside(host);
                call.stage = Call::resolving;
            }
        }
    }

    bool advance() override
    {
        bool is_open = false;
        for (Call &call : calls_) {
            if (call.stage == Call::resolving &&
                call.addresses.wait_for(Millis{0}) == std::future_status::ready)
                replace_by_addresses(call);
            if (call.stage == Call::due && SteadyClock::now() >= call.not_before)
                call.connect();
            if (call.stage == Call::connecting)
                call.go_on_connecting();
            if (call.stage == Call::asking && call.has_ids())
                responses_.push_back(call.response);
            is_open |= call.stage != Call::over;
        }
        return is_open;
    }

    const std::vector<Response> &responses() const override { return responses_; }

private:
    void replace_by_addresses(Call &host)
    {
        host.stage = Call::over;
        for (const std::string &address : host.addresses.get()) {
            if (calls_.size() < 2 * most_calls)
                calls_.emplace_back(host.response.question, host.keywords, host.must_use_password)
                    .keywords["hostaddr"] = address;
        }
    }

    std::list<Call> calls_; // grows while it is walked
    std::vector<Response> responses_;
};

} // namespace

std::unique_ptr<Inquiry> begin_inquiry(const std::vector<Question> &questions,
                                       const std::string &application_name)
{
    auto inquiry = std::make_unique<LibpqInquiry>();
    for (size_t index = 0; index < questions.size(); ++index)
        inquiry->add(index, questions[index], application_name);
    return inquiry;
}

} // namespace snowflake
