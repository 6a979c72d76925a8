// What the whole server knows about its stores, so that no process has to find out again what
// another has. When the table is full it forgets a store, which costs a timeout at worst.
#pragma once

#include "core/store.h"
#include "pg/function.h"
#include "pg/shared_memory.h"

namespace snowflake
{

// A hash of a store's URL and login. It is never shown, since it depends on the password.
using StoreId = uint64;
constexpr StoreId coordinator_id = 1;

// A failed call, as plain data. The texts are ASCII, and `remedy` may be empty.
struct StoreFailure {
    StoreFault fault;
    const char *error;
    const char *remedy;
};

struct StoreReport {
    StoreHealth health;
    char error[384];   // the last one, kept after the store has recovered
    char remedy[640];  // for that error
    char warning[640]; // with its remedy, while the store is running out of space

    // The columns "up", "error", "reached_at" and "warning" of the status views.
    void add_to(Row &row, bool has_other_fault) const;
};

// No method raises an error once the shared memory is attached.
class HealthTable
{
public:
    explicit HealthTable(int tranche) { LWLockInitialize(&lock_, tranche); }

    // Both are empty for a store that is not known.
    StoreHealth health(StoreId store) { return report(store).health; }
    StoreReport report(StoreId store);

    void note_answer(StoreId store);

    // A failure with StoreFault::none does not mark the store as down. Its texts are kept, unless
    // the store is down already.
    void note_failure(StoreId store, const StoreFailure &failure);

    // True at most once in each `interval`, for all processes together.
    bool take_turn_to_check_space(StoreId store, Millis interval);

    // An empty `warning` clears the store's warning. Returns whether the caller should log it: when
    // it is new, and then once an hour.
    bool set_warning(StoreId store, const char *warning);

    void forget(StoreId store);

    // See FailedAddresses.
    uint64 rank_of_address(uint64 address);
    void note_address(uint64 address, bool has_failed);

    // See KnownStores.
    std::optional<KnownStore> known_store(uint64 url);
    void note_store(const KnownStore &store);

private:
    struct Entry {
        StoreId store;
        Uptime changed_at;
        Uptime next_space_check;
        Uptime next_warning;
        StoreReport report;
    };

    Entry *find(StoreId store);

    // Takes the lock to write, and gives the store's entry, which may be new.
    Entry &lock_entry(StoreId store);

    LWLock lock_{};
    FailedAddresses addresses_;
    KnownStores known_stores_;
    std::array<Entry, 48> entries_{};
};

extern Shared<HealthTable> health_table;

} // namespace snowflake
