// The way in for a backend that has release 1.0's library, and loads this module only after the new
// files were installed. That library checks no version, so the types here must stay as release 1.0
// has them.

#include "stores/store_call.h"

namespace snowflake::release_1_0
{

class Deadline
{
public:
    virtual std::chrono::milliseconds remaining() = 0;
    virtual int wait(int socket, int events, std::chrono::milliseconds limit) = 0;

protected:
    ~Deadline() = default;
};

struct Reply {
    snowflake::Reply::Status status;
    std::optional<Record> record;
    std::string error;
};

class Store
{
public:
    virtual ~Store() = default;
    virtual Reply read(const std::string &key, Deadline &deadline) = 0;
    virtual Reply swap(const std::string &key, const std::optional<Record> &expected,
                       const std::string &value, Deadline &deadline) = 0;
    virtual Reply check_durability(Deadline &deadline) = 0;
};

struct StoreOptions {
    std::string url;
    std::string user;
    std::string password;
    bool require_password;
};

struct StoreAdapters {
    UrlFacts (*inspect_url)(const std::string &url);
    std::unique_ptr<Store> (*open_store)(const StoreOptions &options);
};

// Record, UrlFacts and Reply::Status are still as release 1.0 has them, and so need no copy here.
static_assert(sizeof(Record) == 2 * sizeof(std::string) &&
              sizeof(UrlFacts) == 2 * sizeof(std::string) + alignof(std::string) &&
              static_cast<int>(snowflake::Reply::Status::failed) == 2);

namespace
{

class TodaysDeadline final : public snowflake::Deadline
{
public:
    explicit TodaysDeadline(release_1_0::Deadline &old) : old_(old) {}

    std::chrono::milliseconds remaining() override { return old_.remaining(); }

    int wait(int socket, int events, std::chrono::milliseconds limit) override
    {
        return old_.wait(socket, events, limit);
    }

private:
    release_1_0::Deadline &old_;
};

// The old library does not pass allow_unsafe on, and calls check_durability() instead when it wants
// the check. So reads and swaps go to a store that does not check, and the check to one that does.
class OldStore final : public Store
{
public:
    explicit OldStore(const StoreOptions &options)
        : unchecked_(open(options, true)), checked_(open(options, false))
    {
    }

    Reply read(const std::string &key, Deadline &deadline) override
    {
        TodaysDeadline time(deadline);
        return in_old_form(unchecked_->read(key, time));
    }

    Reply swap(const std::string &key, const std::optional<Record> &expected,
               const std::string &value, Deadline &deadline) override
    {
        TodaysDeadline time(deadline);
        return in_old_form(unchecked_->swap(key, expected, value, time));
    }

    Reply check_durability(Deadline &deadline) override
    {
        TodaysDeadline time(deadline);
        return in_old_form(checked_->read("ranges/.", time));
    }

private:
    static std::unique_ptr<snowflake::Store> open(const StoreOptions &options, bool allow_unsafe)
    {
        return snowflake::open_store(
            {options.url, options.user, options.password, options.require_password, allow_unsafe});
    }

    static Reply in_old_form(snowflake::Reply reply)
    {
        return {reply.status, std::move(reply.record), std::move(reply.error)};
    }

    std::unique_ptr<snowflake::Store> unchecked_;
    std::unique_ptr<snowflake::Store> checked_;
};

std::unique_ptr<Store> open_old_store(const StoreOptions &options)
{
    return std::make_unique<OldStore>(options);
}

} // namespace
} // namespace snowflake::release_1_0

extern "C" {
PGDLLEXPORT extern const snowflake::release_1_0::StoreAdapters pg_snowflake_store_adapters;
}

const snowflake::release_1_0::StoreAdapters pg_snowflake_store_adapters{
    snowflake::inspect_url, snowflake::release_1_0::open_old_store};
