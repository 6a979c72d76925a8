#include "core/store.h"

#include <algorithm>

namespace snowflake
{

Millis retry_pause(int failures, uint64_t random)
{
    constexpr Millis longest_retry_pause{2000};
    const Millis full =
        std::min(first_retry_pause * (1 << std::clamp(failures - 1, 0, 10)), longest_retry_pause);
    return full - Millis{random % (full.count() / 2 + 1)};
}

void StoreHealth::note_answer(Clock &clock)
{
    *this = {};
    answered_at = clock.monotonic();
    reached_at = clock.wall();
}

void StoreHealth::note_failure(StoreFault found, Clock &clock, uint64_t random)
{
    if (found == StoreFault::none)
        return;
    fault = found;
    failed_at = clock.monotonic();
    if (failures == 0)
        failing_since = failed_at;
    failures = std::min(failures + 1, 1000);

    // StoreFault::address means that an untried address is left, and that one needs no pause.
    constexpr int most_addresses = 8;
    const bool is_retry = found != StoreFault::address || failures > most_addresses;
    retry_at = failed_at + (is_retry ? retry_pause(failures, random) : Millis{0});
}

bool StoreHealth::may_recover(Uptime now, Millis grace) const
{
    return fault == StoreFault::address ||
           (fault == StoreFault::unreachable && reached_at && now < failing_since + grace);
}

uint64_t FailedAddresses::rank(uint64_t address) const
{
    const auto *entry = std::find_if(entries_.begin(), entries_.end(),
                                     [&](const Entry &other) { return other.address == address; });
    return entry != entries_.end() ? entry->rank : 0;
}

void FailedAddresses::note(uint64_t address, bool has_failed)
{
    for (Entry &entry : entries_) {
        if (entry.address == address)
            entry = {};
    }
    if (has_failed)
        *std::min_element(entries_.begin(), entries_.end(), [](const Entry &a, const Entry &b) {
            return a.rank < b.rank;
        }) = {address, ++failures_};
}

std::optional<KnownStore> KnownStores::find(uint64_t url) const
{
    const auto *entry = std::find_if(entries_.begin(), entries_.end(),
                                     [&](const KnownStore &other) { return other.url == url; });
    return entry != entries_.end() ? std::optional{*entry} : std::nullopt;
}

void KnownStores::note(const KnownStore &store)
{
    auto *entry = std::find_if(entries_.begin(), entries_.end() - 1,
                               [&](const KnownStore &other) { return other.url == store.url; });
    *entry = store;
    std::rotate(entries_.begin(), entry, entry + 1);
}

} // namespace snowflake
