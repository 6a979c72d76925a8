// A read may be repeated anywhere, so it tries the kept link and then every endpoint.
//
// A swap is sent once. Were it sent again after a lost reply, it would meet its own write and
// report a conflict, which promises that nothing was written. It still has to survive a dead
// endpoint or a link that went stale, so a read goes first, and the swap takes the link that has
// just answered.
#include "stores/failover.h"

#include "stores/url.h"
#include "stores/waiting.h"

namespace snowflake
{
namespace
{

void check_key(const std::string &key)
{
    const auto is_name = [](std::string_view part) {
        return !part.empty() && part.find_first_not_of("abcdefghijklmnopqrstuvwxyz"
                                                       "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                                       "0123456789_.-") == std::string_view::npos;
    };
    const auto parts = split(key, '/');
    if (parts.size() != 2 || !is_name(parts[0]) || !is_name(parts[1]))
        throw std::invalid_argument("a key must be two names of letters, digits and \"_.-\", "
                                    "joined by \"/\"");
}

bool is_printable(const std::string &value)
{
    return std::all_of(value.begin(), value.end(), [](char c) { return c >= ' ' && c <= '~'; });
}

// The border that no exception crosses.
template <typename Call>
Reply guarded(const Call &call) noexcept
{
    Reply reply;
    try {
        try {
            reply = call();
        } catch (const std::exception &error) {
            reply.error = error.what();
        }
    } catch (const std::bad_alloc &) {
        reply.error = "out of memory"; // short enough to need no allocation
    }
    return reply;
}

class FailoverStore final : public Store
{
public:
    explicit FailoverStore(std::vector<Route> routes) : routes_(std::move(routes)) {}

    Reply read(const std::string &key, Deadline &deadline) override
    {
        return guarded([&]() -> Reply {
            auto record = read_anywhere(key, deadline);
            if (record && !is_printable(record->value))
                throw LinkError(describe(current_, "the record is not printable ASCII"));
            return {Reply::Status::ok, std::move(record), {}};
        });
    }

    Reply swap(const std::string &key, const std::optional<Record> &expected,
               const std::string &value, Deadline &deadline) override
    {
        return guarded([&]() -> Reply {
            if (!is_printable(value))
                throw std::invalid_argument("a value must be printable ASCII");

            // Versions start afresh in a record that was deleted and made again, which the
            // service's own comparison cannot see.
            const auto found = read_anywhere(key, deadline);
            if (found && expected && found->version == expected->version &&
                found->value != expected->value)
                return {Reply::Status::conflict, {}, {}};

            auto version = swap_once(key, expected, value, deadline);
            if (!version)
                return {Reply::Status::conflict, {}, {}};
            return {Reply::Status::ok, Record{value, std::move(*version)}, {}};
        });
    }

    Reply check_durability(Deadline &deadline) override
    {
        return guarded([&]() -> Reply {
            std::string problem;
            ask_anywhere(deadline, [&](Link &link, Deadline &share) {
                problem = link.durability_problem(share);
            });
            if (!problem.empty())
                throw LinkError(describe(current_, problem));
            return {Reply::Status::ok, {}, {}};
        });
    }

private:
    using Question = std::function<void(Link &, Deadline &)>;

    std::string describe(std::size_t route, const std::string &error) const
    {
        return routes_[route].name + ": " + error;
    }

    void check_time(Deadline &deadline) const
    {
        if (deadline.remaining().count() <= 0)
            throw LinkError(describe(current_, "timed out"));
    }

    // On return, link_ is a link that has just answered.
    void ask_anywhere(Deadline &deadline, const Question &ask)
    {
        check_time(deadline);

        std::size_t first = current_;
        std::string errors;
        if (auto kept = std::move(link_)) {
            DeadlineShare share(deadline, routes_.size() + 1);
            try {
                ask(*kept, share);
                link_ = std::move(kept);
                return;
            } catch (const std::exception &error) {
                if (deadline.remaining().count() <= 0)
                    throw LinkError(describe(current_, error.what()));
                // A broken link says little about its endpoint, but a silent one goes last.
                if (share.remaining().count() <= 0)
                    first++;
            }
        }

        for (std::size_t tried = 0; tried < routes_.size(); tried++) {
            const std::size_t route = (first + tried) % routes_.size();
            DeadlineShare share(deadline, routes_.size() - tried);
            try {
                auto link = routes_[route].connect(share);
                ask(*link, share);
                link_ = std::move(link);
                current_ = route;
                return;
            } catch (const std::exception &error) {
                errors += (errors.empty() ? "" : "; ") + describe(route, error.what());
            }
            if (deadline.remaining().count() <= 0)
                break;
        }
        throw LinkError(errors);
    }

    std::optional<Record> read_anywhere(const std::string &key, Deadline &deadline)
    {
        check_key(key);
        std::optional<Record> record;
        ask_anywhere(deadline,
                     [&](Link &link, Deadline &share) { record = link.read(key, share); });
        return record;
    }

    std::optional<std::string> swap_once(const std::string &key,
                                         const std::optional<Record> &expected,
                                         const std::string &value, Deadline &deadline)
    {
        check_time(deadline);
        try {
            return link_->write_if(key, expected, value, deadline);
        } catch (const std::exception &error) {
            link_.reset();
            throw LinkError(describe(current_, error.what()));
        }
    }

    std::vector<Route> routes_;
    std::size_t current_ = 0;    // the route that last worked
    std::unique_ptr<Link> link_; // to that route, or none
};

} // namespace

std::unique_ptr<Store> make_failover_store(std::vector<Route> routes)
{
    return std::make_unique<FailoverStore>(std::move(routes));
}

} // namespace snowflake
