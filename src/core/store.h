// The one operation that leases and remote ranges need from a remote service, a durable
// compare-and-swap on a named record, and when to call a service again that has failed.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/clock.h"
#include "core/text.h"

namespace snowflake
{

// How long a call may take, and the only way in which it may block.
class Deadline
{
public:
    static constexpr int readable = 1;
    static constexpr int writable = 2;

    // Zero once the time is up or the caller has been interrupted.
    virtual std::chrono::milliseconds remaining() = 0;

    // Sleeps for at most `limit`, never past the deadline, until `socket` is ready for one of
    // `events`, and returns those that are ready. It may return 0 early. A negative socket only
    // sleeps.
    virtual int wait(int socket, int events, std::chrono::milliseconds limit) = 0;

    // How long an address may stay silent before the call gives it up. The time is shorter if the
    // store `has_other_address` to turn to.
    virtual std::chrono::milliseconds patience(bool has_other_address)
    {
        return remaining() / (has_other_address ? 3 : 1);
    }

    // Whether the caller has another store to ask. If so, a call ends at the first silent address,
    // and leaves the remaining time for that store.
    virtual bool has_other_store() { return false; }

    // Says that a swap has lost to another client. The store works, so the deadline may be
    // extended.
    virtual void note_lost_race() {}

    // The time since the caller began, which it may have spent in queues and on other addresses.
    virtual std::chrono::milliseconds spent() { return {}; }

protected:
    ~Deadline() = default;
};

struct Record {
    std::string value;   // one line of printable ASCII
    std::string version; // opaque; differs after every swap to another value
};

// What a failed call says about the store.
enum class StoreFault {
    none,        // nothing: the caller's time ended too soon to tell
    address,     // an address was silent, but another may work
    unreachable, // any other failure
    full,        // it is out of space, or will be
    unsafe,      // it is set up so that it can lose an acknowledged write
    unfit,       // it must not be used as it is, and no option says otherwise
};

struct Reply {
    enum class Status {
        ok,
        conflict, // swap only: the record is not as expected, and this call did not change it
        failed,   // after a swap, the record may or may not have changed
    };

    Status status = Status::failed;
    std::optional<Record> record; // if ok: the record as it now stands, or none if it is absent
    std::string error;            // if failed: why, without any password
    StoreFault fault = StoreFault::unreachable;
    std::string remedy{}; // in full sentences, if the adapter knows one
};

// The characters that all four kinds of store take in a name.
constexpr std::string_view key_characters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-";

// A key is "<folder>/<name>": two parts made of key_characters. A store connects on first use and
// again after a failure, and creates what it needs to hold records.
class Store
{
public:
    virtual ~Store() = default;

    virtual Reply read(const std::string &key, Deadline &deadline) = 0;

    // Writes `value` if the record is still `expected`, or still absent if none is expected.
    // Only an acknowledgement that the write is durable gives Status::ok.
    virtual Reply swap(const std::string &key, const std::optional<Record> &expected,
                       const std::string &value, Deadline &deadline) = 0;

    // Fails with StoreFault::full while the store still works, if it is running out of space.
    // Callers ask this in spare time, so a store also looks at the addresses that it is not using.
    virtual Reply check_space(Deadline & /*deadline*/) { return {Reply::Status::ok, {}, {}}; }
};

// A record's text is "format=1 name=value ...". Operators can read it with the store's own tools,
// and a reader ignores names that it does not know.
constexpr std::string_view record_format = "format=1";

inline std::string make_record(const std::string &fields)
{
    return std::string{record_format} + " " + fields;
}

// None if the field is absent or given twice, or if the record is of another format.
inline std::optional<std::string_view> record_field(std::string_view record, std::string_view name)
{
    if (take_until(record, " ") != record_format)
        return std::nullopt;
    std::optional<std::string_view> value;
    while (take_one_of(record, " ")) {
        std::string_view field = take_until(record, " ");
        if (take_until(field, "=") != name || !take_one_of(field, "="))
            continue;
        if (value)
            return std::nullopt;
        value = field;
    }
    return value;
}

inline std::optional<int64_t> record_number(std::string_view record, std::string_view name,
                                            int64_t max = INT64_MAX)
{
    return parse_integer(record_field(record, name).value_or(""), 0, max);
}

constexpr Millis first_retry_pause{100};

// The pause after `failures` in a row. It doubles with each failure, up to a limit. `random` takes
// up to half of it away, so that servers which failed together do not retry together.
Millis retry_pause(int failures, uint64_t random);

// What earlier calls have shown about a store. This and FailedAddresses are plain data, so that all
// processes of a server can share them. They only decide the order and the time of attempts: no
// promise about values rests on them.
struct StoreHealth {
    StoreFault fault = StoreFault::none; // of the last call; none if the store answered it
    int failures = 0;                    // in a row
    Uptime failing_since{};
    Uptime failed_at{};
    Uptime retry_at{};
    Uptime answered_at{};
    std::optional<UnixTime> reached_at; // answered_at by the wall clock, for the status views

    bool is_down() const { return fault != StoreFault::none; }

    void note_answer(Clock &clock);
    void note_failure(StoreFault found, Clock &clock, uint64_t random);

    // Whether a caller that has seen the store fail should try it again. A store that has worked
    // may only be restarting or electing a leader, and is given `grace` for that.
    bool may_recover(Uptime now, Millis grace) const;

    // When to probe the store if no draw needs it, because another store gives the ranges.
    Uptime probe_at() const { return failed_at + (retry_at - failed_at) * 4; }
};

// The addresses that have failed and not answered since, each known by a hash.
class FailedAddresses
{
public:
    // 0 if the address has not failed. Otherwise, the later it failed, the greater.
    uint64_t rank(uint64_t address) const;

    // A full list forgets the address that failed first.
    void note(uint64_t address, bool has_failed);

private:
    struct Entry {
        uint64_t address;
        uint64_t rank;
    };

    std::array<Entry, 256> entries_{};
    uint64_t failures_ = 0;
};

// Which store a URL with several addresses has last led to. See stores/adapters/one_store.h.
struct KnownStore {
    uint64_t url;     // a hash
    int64_t token;    // from the store's record
    uint64_t address; // a hash of the one that answered
};

class KnownStores
{
public:
    std::optional<KnownStore> find(uint64_t url) const;

    // A full list forgets the URL that was noted longest ago.
    void note(const KnownStore &store);

private:
    std::array<KnownStore, 256> entries_{}; // the latest first
};

} // namespace snowflake
