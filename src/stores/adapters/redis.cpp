// Redis as a store: a record is a string, which is also its own version, and a swap is a Lua
// script. Values are compared as strings, because Lua rounds numbers above 2^53.
#include <hiredis/hiredis.h>

#include "stores/adapters/link.h"
#include "stores/adapters/tls_tunnel.h"

namespace snowflake
{
namespace
{

using Answer = std::unique_ptr<redisReply, decltype(&freeReplyObject)>;
using Command = std::vector<std::string_view>;

constexpr int default_port = 6379;
constexpr const char *tls_scheme = "rediss";
constexpr const char *key_prefix = "pg_snowflake:";

// ARGV is the new value, then the expected one if there is any. GET gives false for an absent key.
constexpr std::string_view swap_script =
    "if redis.call('GET', KEYS[1]) ~= (ARGV[2] or false) then return 0 end "
    "redis.call('SET', KEYS[1], ARGV[1]) "
    "return 1";

// A setting is safe if it has `value`, which is the one to advise, or begins with `or_prefix`.
struct Setting {
    std::string_view name;
    std::string_view value;
    std::string_view or_prefix = value;
};

// A volatile policy evicts only keys that expire, and ours do not. appendonly comes last, so that
// the file is written under the other settings from its start.
constexpr Setting durable_settings[] = {
    {"appendfsync", "always"},
    {"no-appendfsync-on-rewrite", "no"},
    {"maxmemory-policy", "noeviction", "volatile-"},
    {"appendonly", "yes"},
};

std::string text_of(const redisReply &reply)
{
    return {reply.str, static_cast<std::size_t>(reply.len)};
}

const redisReply &expect(const redisReply &reply, int type)
{
    if (reply.type == REDIS_REPLY_ERROR)
        throw LinkError(text_of(reply));
    if (reply.type != type)
        throw LinkError("unexpected reply");
    return reply;
}

std::string element_of(const redisReply &reply, std::size_t index)
{
    if (expect(reply, REDIS_REPLY_ARRAY).elements <= index)
        throw LinkError("unexpected reply");
    return text_of(expect(*reply.element[index], REDIS_REPLY_STRING));
}

[[noreturn]] void refuse(const std::string &problem, const std::string &remedy)
{
    throw LinkError(problem, remedy, StoreFault::unsafe);
}

// What cannot be checked counts as unsafe.
const redisReply &permitted(const redisReply &reply, std::string_view what)
{
    if (reply.type == REDIS_REPLY_ERROR)
        refuse("could not read " + std::string(what) + ": " + text_of(reply),
               "Allow the Redis user the commands ROLE and CONFIG GET.");
    return reply;
}

// `answers` are those to CONFIG GET for each of durable_settings.
void check_settings(const Answer *answers)
{
    std::string problems, commands;
    for (const auto &[name, value, or_prefix] : durable_settings) {
        const std::string found = element_of(permitted(**answers++, name), 1);
        if (found == value || found.rfind(or_prefix, 0) == 0)
            continue;
        problems.append(problems.empty() ? "" : "; ").append(name).append(" is \"").append(found);
        problems.append("\" and must be \"").append(value).append("\"");
        commands.append(" CONFIG SET ").append(name).append(" ").append(value).append(";");
    }

    // The remedy warns against a restart, since a Redis that starts with appendonly and finds no
    // append-only file ignores its snapshot.
    if (!problems.empty())
        refuse(problems,
               "Stop the writers, and on Redis run:" + commands +
                   " CONFIG REWRITE; Wait until INFO shows aof_rewrite_in_progress:0. Do not "
                   "restart Redis with these settings instead, for that can empty it. If it has no "
                   "configuration file, add them to its command line as well. If it has restarted "
                   "without them since the attach, repair the key as the manual says under "
                   "\"A store that has lost data\".");
}

// Redis acknowledges a write before any replica has it.
void check_is_alone(const redisReply &role, const redisReply &cluster_enabled)
{
    if (permitted(cluster_enabled, "cluster-enabled").elements != 0 &&
        element_of(cluster_enabled, 1) == "yes")
        refuse("the server is part of a Redis Cluster, whose failover loses writes",
               "Use a Redis that runs alone.");
    if (permitted(role, "its role").elements > 2 && role.element[2]->elements != 0)
        refuse("the server has a replica, which would repeat values if it were promoted",
               "Use a Redis that has no replicas.");
}

class RedisLink final : public Link
{
public:
    RedisLink(const Destination &to, Deadline &deadline)
        : context_(redisConnectNonBlock(to.address.host.c_str(), to.address.port), redisFree),
          allow_unsafe_(to.allow_unsafe)
    {
        if (!context_)
            throw std::bad_alloc();
        check(context_->err);
        if (const auto files = tls_files_of(to.url, tls_scheme))
            tunnel_.emplace(context_->fd, to.host.host, *files, deadline);
        if (!to.url.user.empty() || !to.url.password.empty())
            log_in(to.url, deadline);
        if (!to.url.path.empty() && to.url.path != "/0")
            expect(*run({"SELECT", to.url.path.substr(1)}, deadline), REDIS_REPLY_STATUS);
    }

    // The role and the settings can change while a connection is open. Asking for them with each
    // read takes no further round trip.
    std::optional<Record> read(const std::string &key, Deadline &deadline) override
    {
        const std::string name = key_prefix + key;
        std::vector<Command> commands{{"GET", name}, {"ROLE"}};
        if (!allow_unsafe_) {
            commands.push_back({"CONFIG", "GET", "cluster-enabled"});
            for (const Setting &setting : durable_settings)
                commands.push_back({"CONFIG", "GET", setting.name});
        }
        const std::vector<Answer> answers = run_all(commands, deadline);
        const redisReply &found = *answers[0], &role = *answers[1];

        // A replica's reads are stale. Hosted services deny ROLE, but a replica refuses the swap.
        if (role.type == REDIS_REPLY_ARRAY && element_of(role, 0) != "master")
            throw LinkError("the server is not a master");
        const bool refuses_everything =
            found.type == REDIS_REPLY_ERROR && role.type == REDIS_REPLY_ERROR;
        if (!allow_unsafe_ && !refuses_everything) {
            check_is_alone(role, *answers[2]);
            check_settings(&answers[3]);
        }

        if (found.type == REDIS_REPLY_NIL)
            return std::nullopt;
        const std::string value = text_of(expect(found, REDIS_REPLY_STRING));
        return Record{value, value};
    }

    std::optional<std::string> write_if(const std::string &key,
                                        const std::optional<Record> &expected,
                                        const std::string &value, Deadline &deadline) override
    {
        const std::string name = key_prefix + key;
        Command command = {"EVAL", swap_script, "1", name, value};
        if (expected)
            command.emplace_back(expected->version);
        if (expect(*run(command, deadline), REDIS_REPLY_INTEGER).integer == 0)
            return std::nullopt;
        return value;
    }

private:
    void check(int status) const
    {
        if (status != REDIS_OK)
            throw LinkError(context_->errstr);
    }

    void wait_until(int event, Deadline &deadline)
    {
        for (int ready = 0; ready == 0;)
            ready = tunnel_ ? tunnel_->wait(deadline, event)
                            : wait_or_throw(deadline, context_->fd, event);
    }

    void log_in(const Url &url, Deadline &deadline)
    {
        const Answer answer = url.user.empty() ? run({"AUTH", url.password}, deadline)
                                               : run({"AUTH", url.user, url.password}, deadline);

        // Only the error's code is passed on: a server that does not know AUTH quotes the password.
        if (answer->type == REDIS_REPLY_ERROR) {
            const std::string error = text_of(*answer);
            throw LinkError("authentication failed (" + error.substr(0, error.find(' ')) + ")");
        }
    }

    Answer run(const Command &command, Deadline &deadline)
    {
        return std::move(run_all({command}, deadline).front());
    }

    std::vector<Answer> run_all(const std::vector<Command> &commands, Deadline &deadline)
    {
        redisContext *context = context_.get();
        for (const Command &command : commands) {
            std::vector<const char *> words;
            std::vector<std::size_t> sizes;
            for (const auto word : command) {
                words.push_back(word.data());
                sizes.push_back(word.size());
            }
            check(redisAppendCommandArgv(context, static_cast<int>(words.size()), words.data(),
                                         sizes.data()));
        }
        for (int sent = 0; sent == 0;) {
            wait_until(Deadline::writable, deadline);
            check(redisBufferWrite(context, &sent));
        }

        std::vector<Answer> answers;
        answers.reserve(commands.size());
        while (answers.size() < commands.size()) {
            void *reply = nullptr;
            check(redisGetReplyFromReader(context, &reply));
            if (reply != nullptr) {
                answers.emplace_back(static_cast<redisReply *>(reply), freeReplyObject);
            } else {
                wait_until(Deadline::readable, deadline);
                check(redisBufferRead(context));
            }
        }
        return answers;
    }

    std::unique_ptr<redisContext, decltype(&redisFree)> context_;
    std::optional<TlsTunnel> tunnel_;
    bool allow_unsafe_;
};

} // namespace

Service redis_service(const StoreOptions &options)
{
    Url url = parse_url(options.url, default_port);
    tls_files_of(url, tls_scheme); // checks the parameters
    if (url.path.find_first_not_of("0123456789", 1) != std::string::npos)
        throw BadUrl("The path of a Redis URL must be a database number.");

    return service_of<RedisLink>(std::move(url), options);
}

} // namespace snowflake
