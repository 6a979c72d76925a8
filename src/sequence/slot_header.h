// What the slots of every table in shared memory have in common.
#pragma once

#include "pg/compat.h"

extern "C" {
#include "storage/lwlock.h"
}

namespace snowflake
{

// A database and a relation in it. 0 marks a free slot.
using SlotKey = uint64;

inline SlotKey slot_key(Oid relid)
{
    return SlotKey{MyDatabaseId} << 32 | relid;
}

inline Oid database_of(SlotKey key)
{
    return static_cast<Oid>(key >> 32);
}

struct SlotHeader {
    LWLock lock;
    std::atomic<bool> used_lately; // only steers eviction, so it needs no order and no lock

    bool is_locked_to_write() { return LWLockHeldByMeInMode(&lock, LW_EXCLUSIVE); }
    void unlock() { LWLockRelease(&lock); }

    void note_use()
    {
        if (!used_lately.load(std::memory_order_relaxed))
            used_lately.store(true, std::memory_order_relaxed);
    }

    // Returns whether there has been a use since the last call.
    bool clear_use() { return used_lately.exchange(false, std::memory_order_relaxed); }
};

} // namespace snowflake
