// What earlier calls have shown about a store and its addresses, and when to call it again.
//
// These are plain data, so that all processes of a server can share them. They only decide the
// order and the time of attempts: no promise about values rests on them.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "core/clock.h"
#include "core/store.h"

namespace snowflake
{

constexpr Millis first_retry_pause{100};

// The pause after `failures` in a row. It doubles with each failure, up to a limit. `random` takes
// up to half of it away, so that servers which failed together do not retry together.
Millis retry_pause(int failures, uint64_t random);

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

} // namespace snowflake
