// Redis as a store: a record is a string, which is also its own version, and a swap is a Lua
// script. Values are compared as strings, because Lua rounds numbers above 2^53.
#include <hiredis/hiredis.h>

#include "stores/addresses.h"
#include "stores/waiting.h"

namespace snowflake
{
namespace
{

using Answer = std::unique_ptr<redisReply, decltype(&freeReplyObject)>;
using Command = std::vector<std::string_view>;

constexpr int default_port = 6379;
constexpr const char *key_prefix = "pg_snowflake:";

// ARGV is the new value, then the expected one if there is any. GET gives false for an absent key.
constexpr std::string_view swap_script =
    "if redis.call('GET', KEYS[1]) ~= (ARGV[2] or false) then return 0 end "
    "redis.call('SET', KEYS[1], ARGV[1]) "
    "return 1";

struct Setting {
    const char *name;
    const char *value;
};

constexpr Setting durable_settings[] = {
    {"appendonly", "yes"},
    {"appendfsync", "always"},
    {"no-appendfsync-on-rewrite", "no"},
    {"maxmemory-policy", "noeviction"},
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

class RedisLink final : public Link
{
public:
    RedisLink(const Url &url, const Endpoint &address, Deadline &deadline)
        : context_(redisConnectNonBlock(address.host.c_str(), address.port), redisFree)
    {
        if (!context_)
            throw std::bad_alloc();
        check(context_->err);
        if (!url.user.empty() || !url.password.empty())
            log_in(url, deadline);

        // This also shows whether the address accepts connections at all.
        const std::string database = url.path.empty() ? "0" : url.path.substr(1);
        expect(*run({"SELECT", database}, deadline), REDIS_REPLY_STATUS);
    }

    std::optional<Record> read(const std::string &key, Deadline &deadline) override
    {
        // A replica's reads are stale, and a master can become one without closing connections.
        if (element_of(*run({"ROLE"}, deadline), 0) != "master")
            throw LinkError("the server is not a master");

        const Answer answer = run({"GET", key_prefix + key}, deadline);
        if (answer->type == REDIS_REPLY_NIL)
            return std::nullopt;
        const std::string value = text_of(expect(*answer, REDIS_REPLY_STRING));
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

    std::string durability_problem(Deadline &deadline) override
    {
        std::string problems;
        for (const auto &[name, wanted] : durable_settings) {
            const Answer answer = run({"CONFIG", "GET", name}, deadline);
            if (answer->type == REDIS_REPLY_ERROR)
                return std::string("could not read ") + name + ": " + text_of(*answer);
            if (const std::string found = element_of(*answer, 1); found != wanted)
                problems += std::string(problems.empty() ? "" : "; ") + name + " is \"" + found +
                            "\" and must be \"" + wanted + "\"";
        }
        return problems;
    }

private:
    void check(int status) const
    {
        if (status != REDIS_OK)
            throw LinkError(context_->errstr);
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
        std::vector<const char *> words;
        std::vector<std::size_t> sizes;
        for (const auto word : command) {
            words.push_back(word.data());
            sizes.push_back(word.size());
        }
        redisContext *context = context_.get();
        check(redisAppendCommandArgv(context, static_cast<int>(words.size()), words.data(),
                                     sizes.data()));

        for (int sent = 0; sent == 0;) {
            wait_until_ready(deadline, context->fd, Deadline::writable);
            check(redisBufferWrite(context, &sent));
        }
        void *reply = nullptr;
        while (reply == nullptr) {
            wait_until_ready(deadline, context->fd, Deadline::readable);
            check(redisBufferRead(context));
            check(redisGetReplyFromReader(context, &reply));
        }
        return {static_cast<redisReply *>(reply), freeReplyObject};
    }

    std::unique_ptr<redisContext, decltype(&redisFree)> context_;
};

} // namespace

Service redis_service(const StoreOptions &options)
{
    Url url = parse_url(options.url, default_port);
    if (!url.parameters.empty())
        throw BadUrl("A Redis URL takes no parameters.");
    if (url.path.find_first_not_of("0123456789", 1) != std::string::npos)
        throw BadUrl("The path of a Redis URL must be a database number.");

    return service_by_address<RedisLink>(std::move(url), options);
}

} // namespace snowflake
