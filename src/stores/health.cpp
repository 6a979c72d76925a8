#include "stores/health.h"

#include "pg/clock.h"

namespace snowflake
{

Shared<HealthTable> health_table{"store health"};

namespace
{

const char *unless_empty(const char *text)
{
    return text[0] != '\0' ? text : nullptr;
}

} // namespace

void StoreReport::add_to(Row &row, bool has_other_fault) const
{
    const bool is_down = health.is_down() || has_other_fault;
    row.add(BoolGetDatum(!is_down), is_down || health.reached_at)
        .add_text(unless_empty(error))
        .add_time(health.reached_at)
        .add_text(unless_empty(warning));
}

HealthTable::Entry *HealthTable::find(StoreId store)
{
    Assert(LWLockHeldByMe(&lock_));
    auto *entry = std::find_if(entries_.begin(), entries_.end(),
                               [store](const Entry &other) { return other.store == store; });
    return entry != entries_.end() ? entry : nullptr;
}

HealthTable::Entry &HealthTable::lock_entry(StoreId store)
{
    LWLockAcquire(&lock_, LW_EXCLUSIVE);
    Entry *entry = find(store);
    if (entry == nullptr) {
        const auto worth = [](const Entry &other) {
            return std::pair{other.store == coordinator_id, other.changed_at};
        };
        entry =
            std::min_element(entries_.begin(), entries_.end(),
                             [&](const Entry &a, const Entry &b) { return worth(a) < worth(b); });
        *entry = {};
        entry->store = store;
    }
    entry->changed_at = uptime();
    return *entry;
}

StoreReport HealthTable::report(StoreId store)
{
    LWLockAcquire(&lock_, LW_SHARED);
    const Entry *entry = find(store);
    const StoreReport report = entry != nullptr ? entry->report : StoreReport{};
    LWLockRelease(&lock_);
    return report;
}

void HealthTable::note_answer(StoreId store)
{
    lock_entry(store).report.health.note_answer(system_clock);
    LWLockRelease(&lock_);
}

void HealthTable::note_failure(StoreId store, const StoreFailure &failure)
{
    uint64 random = 0;
    if (!pg_strong_random(&random, sizeof random))
        random = MyProcPid;

    // A call that was cut short must not hide why the store is down.
    StoreReport &report = lock_entry(store).report;
    if (failure.fault != StoreFault::none || !report.health.is_down()) {
        strlcpy(report.error, failure.error, sizeof report.error);
        strlcpy(report.remedy, failure.remedy, sizeof report.remedy);
    }
    report.health.note_failure(failure.fault, system_clock, random);
    LWLockRelease(&lock_);
}

bool HealthTable::take_turn_to_check_space(StoreId store, Millis interval)
{
    Entry &entry = lock_entry(store);
    const bool is_due = entry.changed_at >= entry.next_space_check;
    if (is_due)
        entry.next_space_check = entry.changed_at + interval;
    LWLockRelease(&lock_);
    return is_due;
}

bool HealthTable::set_warning(StoreId store, const char *warning)
{
    Entry &entry = lock_entry(store);
    const bool is_new = entry.report.warning[0] == '\0';
    const bool should_log =
        warning[0] != '\0' && (is_new || entry.changed_at >= entry.next_warning);
    if (should_log)
        entry.next_warning = entry.changed_at + std::chrono::hours{1};
    strlcpy(entry.report.warning, warning, sizeof entry.report.warning);
    LWLockRelease(&lock_);
    return should_log;
}

void HealthTable::forget(StoreId store)
{
    lock_entry(store) = {};
    LWLockRelease(&lock_);
}

uint64 HealthTable::rank_of_address(uint64 address)
{
    LWLockAcquire(&lock_, LW_SHARED);
    const uint64 rank = addresses_.rank(address);
    LWLockRelease(&lock_);
    return rank;
}

void HealthTable::note_address(uint64 address, bool has_failed)
{
    LWLockAcquire(&lock_, LW_EXCLUSIVE);
    addresses_.note(address, has_failed);
    LWLockRelease(&lock_);
}

std::optional<KnownStore> HealthTable::known_store(uint64 url)
{
    LWLockAcquire(&lock_, LW_SHARED);
    const std::optional<KnownStore> store = known_stores_.find(url);
    LWLockRelease(&lock_);
    return store;
}

void HealthTable::note_store(const KnownStore &store)
{
    LWLockAcquire(&lock_, LW_EXCLUSIVE);
    known_stores_.note(store);
    LWLockRelease(&lock_);
}

} // namespace snowflake
