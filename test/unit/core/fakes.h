// A clock and a store that a test controls.
#pragma once

#include <functional>
#include <map>
#include <utility>

#include "core/clock.h"
#include "core/store.h"

namespace snowflake
{

struct FakeClock final : Clock {
    UnixTime now = from_unix_ms(1767225600000); // 2026-01-01
    Uptime up{std::chrono::hours{1}};

    UnixTime wall() override { return now; }
    Uptime monotonic() override { return up; }

    void pass(Millis time)
    {
        now += time;
        up += time;
    }
};

struct EndlessDeadline final : Deadline {
    Millis remaining() override { return Millis{1000}; }
    int wait(int /*socket*/, int /*events*/, Millis /*limit*/) override { return 0; }
};

struct MemoryStore final : Store {
    enum class Fault { none, lose_request, lose_reply };

    std::map<std::string, Record> records;
    int swaps = 0;

    // Asked before each call. It may also change the records, as another client would.
    std::function<Fault(bool is_swap)> fault = [](bool) { return Fault::none; };

    Reply read(const std::string &key, Deadline & /*deadline*/) override
    {
        if (fault(false) != Fault::none)
            return {Reply::Status::failed, {}, "no answer"};
        return {Reply::Status::ok, find(key), {}};
    }

    Reply swap(const std::string &key, const std::optional<Record> &expected,
               const std::string &value, Deadline & /*deadline*/) override
    {
        const Fault injected = fault(true);
        const auto found = find(key);
        const bool matches =
            expected ? found && found->version == expected->version : !found.has_value();
        if (matches && injected != Fault::lose_request)
            put(key, value);
        if (injected != Fault::none)
            return {Reply::Status::failed, {}, "no answer"};
        if (!matches)
            return {Reply::Status::conflict, {}, {}};
        return {Reply::Status::ok, find(key), {}};
    }

    // Runs `meanwhile` just before the next swap, which then meets the `injected` fault.
    void at_next_swap(
        Fault injected, const std::function<void()> &meanwhile = [] {})
    {
        fault = [injected, meanwhile, is_armed = true](bool is_swap) mutable {
            if (!is_swap || !std::exchange(is_armed, false))
                return Fault::none;
            meanwhile();
            return injected;
        };
    }

    void put(const std::string &key, const std::string &value)
    {
        records[key] = {value, std::to_string(++swaps)};
    }

    std::optional<Record> find(const std::string &key) const
    {
        const auto found = records.find(key);
        return found != records.end() ? std::optional{found->second} : std::nullopt;
    }
};

} // namespace snowflake
