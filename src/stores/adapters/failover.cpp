// A Store that chooses among the addresses of its service, and keeps one link open.
//
// The client libraries are each given one numeric address. Left to themselves, some try only the
// first address of a name, none leaves one that connects and then says nothing, and none tells
// another process what it has found.
//
// A read may be repeated anywhere, so it tries the kept link and then every address.
//
// A swap is sent once. Were it sent again after a lost reply, it would meet its own write and
// report a conflict, which promises that nothing was written. It still has to survive a dead
// address or a link that went stale, so it takes the link that has just answered a read.

#include <utility>

#include "core/store.h"
#include "stores/adapters/one_store.h"

namespace snowflake
{
namespace
{

// A swap that follows its record's read within this time needs no read of its own.
constexpr Millis read_lifetime{10};

class ProcessBook final : public AddressBook
{
public:
    uint64_t rank(uint64_t address) override { return addresses_.rank(address); }
    void note(uint64_t address, bool has_failed) override { addresses_.note(address, has_failed); }
    std::optional<KnownStore> known_store(uint64_t url) override { return stores_.find(url); }
    void note_store(const KnownStore &store) override { stores_.note(store); }

private:
    FailedAddresses addresses_;
    KnownStores stores_;
};

ProcessBook process_book;

void check_key(const std::string &key)
{
    const auto is_name = [](std::string_view part) {
        return !part.empty() && part.find_first_not_of(key_characters) == std::string_view::npos;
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
    reply.fault = StoreFault::none;
    try {
        try {
            reply = call();
        } catch (const LinkError &error) {
            reply = {Reply::Status::failed, {}, error.what(), error.fault, error.remedy};
        } catch (const std::exception &error) {
            reply.error = error.what();
        }
    } catch (const std::bad_alloc &) {
        reply.error = "out of memory"; // short enough to need no allocation
    }
    return reply;
}

// Whether an address is at fault for a silence that the end of the caller's time has cut short.
//
// A caller whose statements are cancelled before its patience ends must still learn which address
// is dead, so a silence that took most of the caller's time counts. A silence in the little time
// that another address or a queue left over does not count, or a healthy address would be ranked
// behind the dead one again.
bool silence_shows_fault(Millis silence, Millis patience, Millis spent)
{
    constexpr Millis ordinary_delay{50};
    const bool took_most_of_the_time = silence >= std::max(spent / 2, ordinary_delay);
    return took_most_of_the_time || silence >= patience / 2;
}

// The failures of one call.
struct Failures {
    std::string errors;
    std::string remedy;
    StoreFault fault = StoreFault::none;
    bool was_silent = false; // whether the last address failed by saying nothing

    // Whether the call should not go on to another address.
    bool are_final(Deadline &deadline) const
    {
        return fault > StoreFault::address || deadline.remaining().count() <= 0 ||
               (was_silent && deadline.has_other_store());
    }

    [[noreturn]] void raise(bool has_other_address) const
    {
        // The caller hears of StoreFault::address only if another address is worth trying at once.
        const bool is_general = fault == StoreFault::address && !(was_silent && has_other_address);
        throw LinkError(errors, remedy, is_general ? StoreFault::unreachable : fault);
    }
};

class FailoverStore final : public Store
{
public:
    FailoverStore(Service service, const StoreOptions &options, AddressBook &book)
        : service_(std::move(service)), history_(service_.routes, book),
          one_store_(service_.routes, options, history_, book)
    {
    }

    Reply read(const std::string &key, Deadline &deadline) override
    {
        return guarded([&]() -> Reply {
            read_anywhere(key, deadline);
            if (last_read_.record && !is_printable(last_read_.record->value))
                throw std::runtime_error(address_.name() + ": the record is not printable ASCII");
            return {Reply::Status::ok, last_read_.record, {}};
        });
    }

    Reply swap(const std::string &key, const std::optional<Record> &expected,
               const std::string &value, Deadline &deadline) override
    {
        return guarded([&]() -> Reply {
            if (!is_printable(value))
                throw std::invalid_argument("a value must be printable ASCII");
            if (!link_ || last_read_.key != key || SteadyClock::now() > last_read_.good_until)
                read_anywhere(key, deadline);

            // Versions start afresh in a record that was deleted and made again, which the
            // service's own comparison cannot see.
            const auto found = std::exchange(last_read_, {}).record;
            if (found && expected && found->version == expected->version &&
                found->value != expected->value)
                return {Reply::Status::conflict, {}, {}};

            auto version = swap_once(key, expected, value, deadline);
            if (!version)
                return {Reply::Status::conflict, {}, {}};
            return {Reply::Status::ok, Record{value, std::move(*version)}, {}};
        });
    }

    Reply check_space(Deadline &deadline) override
    {
        return guarded([&]() -> Reply {
            ask_anywhere(deadline, [&](UntilSilent &time) {
                link_->check_space(time);
                one_store_.check_again(*link_, address_, time, deadline); // may use up the time
            });
            return {Reply::Status::ok, {}, {}};
        });
    }

private:
    using Question = std::function<void(UntilSilent &)>;

    struct LastRead {
        std::string key;
        std::optional<Record> record;
        SteadyClock::time_point good_until;
    };

    void check_time(Deadline &deadline) const
    {
        if (deadline.remaining().count() <= 0)
            throw std::runtime_error(service_.routes.front().name + ": timed out");
    }

    // Asks address_, and returns whether it has answered. If not, the link is gone.
    bool attempt(Deadline &deadline, bool has_choice, Failures &failures, const Question &ask)
    {
        UntilSilent time(deadline, deadline.patience(has_choice));
        StoreFault fault = StoreFault::address;
        try {
            ask(time);
            return true;
        } catch (const std::exception &error) {
            failures.errors.append(failures.errors.empty() ? "" : "; ")
                .append(address_.name() + ": " + error.what());
            if (const auto *known = dynamic_cast<const LinkError *>(&error)) {
                fault = known->fault;
                if (!known->remedy.empty())
                    failures.remedy = known->remedy;
            }
        }
        link_.reset();
        failures.was_silent = time.remaining().count() <= 0;

        const bool was_cut_short =
            deadline.remaining().count() <= 0 &&
            !silence_shows_fault(time.silence(), deadline.patience(true), deadline.spent());
        if (fault == StoreFault::address && was_cut_short)
            return false;
        if (fault == StoreFault::address)
            history_.note(address_, true);
        failures.fault = fault;
        return false;
    }

    // On return, link_ is a link to address_ that has just answered.
    void ask_anywhere(Deadline &deadline, const Question &ask)
    {
        check_time(deadline);
        if (link_) {
            Failures failures;
            if (attempt(deadline, true, failures, ask))
                return;
            if (failures.are_final(deadline))
                failures.raise(address_.has_others);
            // A broken link says little about its address, but a silent one goes last.
            history_.note(address_, failures.was_silent);
        }

        Failures failures;
        AddressQueue queue(service_.routes, history_);
        do {
            address_ = queue.pop();
            if (!address_.is_resolved) {
                attempt(deadline, true, failures, [&](Deadline &) { queue.resolve(address_); });
            } else if (attempt(deadline, address_.has_others, failures, [&](UntilSilent &time) {
                           link_ = address_.route->connect(address_.endpoint, time);
                           one_store_.check_new_link(*link_, address_, time, deadline);
                           ask(time);
                       })) {
                history_.note(address_, false);
                return;
            }
        } while (!queue.is_empty() && (failures.errors.empty() || !failures.are_final(deadline)));
        failures.raise(queue.has_address_that_has_not_failed());
    }

    void read_anywhere(const std::string &key, Deadline &deadline)
    {
        check_key(key);
        std::optional<Record> record;
        ask_anywhere(deadline, [&](Deadline &time) { record = link_->read(key, time); });
        last_read_ = {key, std::move(record), SteadyClock::now() + read_lifetime};
    }

    std::optional<std::string> swap_once(const std::string &key,
                                         const std::optional<Record> &expected,
                                         const std::string &value, Deadline &deadline)
    {
        check_time(deadline);
        std::optional<std::string> version;
        Failures failures;
        if (attempt(deadline, address_.has_others, failures,
                    [&](Deadline &time) { version = link_->write_if(key, expected, value, time); }))
            return version;

        // The write may still be waiting in the service, and only a new link cancels it.
        if (service_.writes_outlive_links && failures.was_silent &&
            deadline.remaining().count() > 0) {
            Failures ignored;
            attempt(deadline, true, ignored, [&](Deadline &time) {
                link_ = address_.route->connect(address_.endpoint, time);
            });
        }
        failures.raise(address_.has_others);
    }

    const Service service_;
    AddressHistory history_;
    OneStore one_store_;
    Address address_{};          // the one that was tried last
    std::unique_ptr<Link> link_; // to that address, or none
    LastRead last_read_;
};

} // namespace

std::unique_ptr<Store> make_failover_store(Service service, const StoreOptions &options)
{
    return std::make_unique<FailoverStore>(std::move(service), options,
                                           options.book != nullptr ? *options.book : process_book);
}

} // namespace snowflake
