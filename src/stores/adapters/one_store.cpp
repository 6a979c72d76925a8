#include "stores/adapters/one_store.h"

#include <random>

namespace snowflake
{
namespace
{

// How long an address that is not needed may be silent. It is enough for one that is 250 ms away.
constexpr Millis brief_patience{500};

// Never 0, and it fits a record's number.
uint64_t hash_of(const std::string &text)
{
    return std::hash<std::string>{}(text) % INT64_MAX + 1;
}

uint64_t hash_of(const Address &address)
{
    return hash_of(address.endpoint.name());
}

// Clients that list the same hosts in another order share the record.
std::string key_for(const std::vector<Route> &routes)
{
    std::set<std::string> names;
    for (const Route &route : routes)
        names.insert(route.name);
    std::string hosts;
    for (const std::string &name : names)
        hosts.append(name).append(" ");
    return "store/hosts-" + std::to_string(hash_of(hosts));
}

// The record, as one link sees it.
class HostsRecord
{
public:
    HostsRecord(Link &link, const std::string &key, UntilSilent &time)
        : link_(link), key_(key), time_(time)
    {
        read();
    }

    // Each is 0 if it is absent.
    int64_t token() const { return field("token"); }
    int64_t serial() const { return field("serial"); }
    uint64_t other() const { return field("other"); }

    void read()
    {
        time_.forget_silence();
        record_ = link_.read(key_, time_);
    }

    void raise_serial()
    {
        const int64_t before = serial();
        while (!try_to_write(other()) && serial() == before) {
        }
    }

    void set_other(uint64_t address)
    {
        while (other() != address)
            try_to_write(address);
    }

private:
    int64_t field(std::string_view name) const
    {
        return record_ ? record_number(record_->value, name).value_or(0) : 0;
    }

    bool try_to_write(uint64_t address)
    {
        std::random_device random;
        const int64_t token_to_keep =
            token() != 0 ? token() : std::uniform_int_distribution<int64_t>{1}(random);
        const std::string value = make_record("token=" + std::to_string(token_to_keep) +
                                              " serial=" + std::to_string(serial() + 1) +
                                              " other=" + std::to_string(address));
        time_.forget_silence();
        const auto version = link_.write_if(key_, record_, value, time_);
        if (version)
            record_ = {value, *version};
        else
            read();
        return version.has_value();
    }

    Link &link_;
    const std::string &key_;
    UntilSilent &time_;
    std::optional<Record> record_;
};

} // namespace

// One check from one address.
class OneStore::Check
{
public:
    Check(OneStore &owner, Link &link, const Address &home, UntilSilent &time, Deadline &whole)
        : owner_(owner), home_(home), time_(time), whole_(whole), record_(link, owner.key_, time)
    {
        const std::optional<KnownStore> known = owner.book_.known_store(owner.url_);
        is_known_ = known && known->token == record_.token();
        suspect_ = record_.other();
        if (suspect_ == 0 && known && !is_known_)
            suspect_ = known->address;
    }

    void run(bool has_spare_time)
    {
        if (!is_known_)
            owner_.agreed_.clear();
        if (record_.token() == 0)
            record_.raise_serial();
        if (!is_known_ || suspect_ != 0 || has_spare_time)
            ask_others(has_spare_time);
        time_.forget_silence();

        // Spare time that runs out says nothing against a link that works.
        const bool is_routine = has_spare_time && is_known_ && suspect_ == 0;
        if (whole_.remaining().count() <= 0 && !is_routine)
            throw LinkError("timed out");

        // The suspect has agreed, or is no longer among the addresses.
        if (suspect_ != 0 && record_.other() == suspect_)
            record_.set_other(0);
        owner_.book_.note_store({owner_.url_, record_.token(), hash_of(home_)});
    }

private:
    enum class Verdict { unknown, same_store, other_store };

    // A lookup cannot be interrupted, so a name whose addresses have all agreed counts as agreed,
    // and is not looked up again.
    void ask_others(bool has_spare_time)
    {
        std::set<uint64_t> agreed_names;
        AddressQueue queue(owner_.routes_, owner_.history_);
        while (!queue.is_empty()) {
            if (whole_.remaining().count() <= 0)
                return;
            const Address address = queue.pop();
            const uint64_t hash = hash_of(address);
            const bool may_be_suspect = address.is_resolved ? hash == suspect_ : suspect_ != 0;
            const bool is_due = owner_.agreed_.count(hash) == 0 &&
                                (has_spare_time || owner_.history_.rank(address) == 0);
            if (hash == hash_of(home_))
                continue;

            if (address.is_resolved) {
                if (may_be_suspect || is_due)
                    compare(address, may_be_suspect);
                if (owner_.agreed_.count(hash) == 0)
                    agreed_names.erase(hash_of(address.route->endpoint.name()));
            } else if (may_be_suspect || is_due) {
                if (resolve(queue, address))
                    agreed_names.insert(hash);
                else if (may_be_suspect)
                    refuse(address, "cannot be found, and may lead");
            }
        }
        owner_.agreed_.merge(agreed_names);
    }

    void compare(const Address &address, bool is_suspect)
    {
        const Verdict verdict = ask(address);
        if (verdict == Verdict::same_store) {
            owner_.agreed_.insert(hash_of(address));
        } else if (verdict == Verdict::other_store || is_suspect) {
            if (record_.other() == 0)
                record_.set_other(hash_of(address));
            refuse(address,
                   verdict == Verdict::other_store ? "leads" : "does not answer, and has led");
        }
    }

    static bool resolve(AddressQueue &queue, const Address &host)
    {
        try {
            queue.resolve(host);
            return true;
        } catch (const LinkError &) {
            return false;
        }
    }

    Verdict ask(const Address &address)
    {
        UntilSilent time(whole_, hash_of(address) == suspect_
                                     ? whole_.patience(true)
                                     : std::min({brief_patience, whole_.patience(true),
                                                 whole_.remaining() / 4}));
        std::unique_ptr<Link> link;
        std::optional<HostsRecord> there;
        const auto answers = [&](const auto &request) {
            try {
                request();
                return true;
            } catch (const std::exception &) {
                if (time.remaining().count() <= 0)
                    owner_.history_.note(address, true);
                return false;
            }
        };

        if (!answers([&] {
                link = address.route->connect(address.endpoint, time);
                there.emplace(*link, owner_.key_, time);
            }))
            return Verdict::unknown;

        const bool has_token = there->token() == record_.token();
        if (has_token) {
            const int64_t serial = there->serial();
            record_.read();
            record_.raise_serial();
            if (!answers([&] { there->read(); }))
                return Verdict::unknown;
            if (there->serial() != serial)
                return Verdict::same_store;
        }

        // A copy that acknowledges no write grants nothing. Such is an old primary that has come
        // back without its synchronous standby.
        const bool takes_writes = answers([&] {
            there->set_other(hash_of(home_));
            there->raise_serial();
        });
        return takes_writes || !has_token ? Verdict::other_store : Verdict::unknown;
    }

    [[noreturn]] static void refuse(const Address &address, const std::string &how)
    {
        throw LinkError("the URL's address " + address.name() + " " + how + " to another store",
                        "List only the members of one service in a URL, on all servers. If both "
                        "stores have been used, repair the one that stays as the manual says under "
                        "\"A store that has lost data\".",
                        StoreFault::unfit);
    }

    OneStore &owner_;
    const Address &home_;
    UntilSilent &time_;
    Deadline &whole_;
    HostsRecord record_;
    bool is_known_;    // whether the server has used this store under this URL
    uint64_t suspect_; // an address that has led to another store, and must now agree; or 0
};

OneStore::OneStore(const std::vector<Route> &routes, const StoreOptions &options,
                   AddressHistory &history, AddressBook &book)
    : routes_(routes), history_(history), book_(book),
      url_(hash_of(options.url + " " + options.user)), key_(key_for(routes))
{
}

void OneStore::check_new_link(Link &link, const Address &home, UntilSilent &time, Deadline &whole)
{
    if (home.has_others)
        Check(*this, link, home, time, whole).run(false);
}

void OneStore::check_again(Link &link, const Address &home, UntilSilent &time, Deadline &whole)
{
    if (home.has_others)
        Check(*this, link, home, time, whole).run(true);
}

} // namespace snowflake
