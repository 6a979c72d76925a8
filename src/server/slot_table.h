// A fixed number of slots in shared memory, found by key and evicted when they run out.
//
// Lock order: the table's lock, then one slot's. A key changes only under both, so either one is
// enough to read it.
#pragma once

#include "server/compat.h"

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

struct SlotHeader {
    LWLock lock;
    std::atomic<bool> used_lately; // only steers eviction, so it needs no order

    bool is_locked_to_write() { return LWLockHeldByMeInMode(&lock, LW_EXCLUSIVE); }
    void unlock() { LWLockRelease(&lock); }
};

// A Slot has a SlotHeader `header`, and forget(), which readies it for another key.
template <typename Slot, int capacity>
class SlotTable
{
public:
    static constexpr int size = capacity;

    explicit SlotTable(int tranche)
    {
        LWLockInitialize(&lock_, tranche);
        for (Slot &slot : slots_)
            LWLockInitialize(&slot.header.lock, tranche);
    }

    // Locks the key's slot, making one if need be. `hint` is where the caller last found it.
    Slot &lock(SlotKey key, int &hint, LWLockMode mode)
    {
        for (;; hint = assign(key)) {
            if (Slot *slot = lock_if_at(key, hint, mode)) {
                if (!slot->header.used_lately.load(std::memory_order_relaxed))
                    slot->header.used_lately.store(true, std::memory_order_relaxed);
                return *slot;
            }
        }
    }

    // Null if the slot at `index` has passed to another key.
    Slot *lock_if_at(SlotKey key, int index, LWLockMode mode)
    {
        Assert(key != 0 && index >= 0 && index < capacity);
        Slot &slot = slots_[index];
        LWLockAcquire(&slot.header.lock, mode);
        if (keys_[index] == key)
            return &slot;
        slot.header.unlock();
        return nullptr;
    }

    // Calls visit(key, slot) for every slot in use, under its lock.
    template <typename Visit>
    void for_each(Visit visit)
    {
        for (int index = 0; index < capacity; ++index) {
            LWLockAcquire(&slots_[index].header.lock, LW_SHARED);
            if (keys_[index] != 0)
                visit(keys_[index], slots_[index]);
            slots_[index].header.unlock();
        }
    }

private:
    // Backends come here once for each key, so scanning the packed keys is fast enough.
    int assign(SlotKey key)
    {
        Assert(holds_no_lightweight_lock());
        LWLockAcquire(&lock_, LW_EXCLUSIVE);
        int index = static_cast<int>(std::find(keys_.begin(), keys_.end(), key) - keys_.begin());
        if (index == capacity) {
            index = next_victim();
            Slot &slot = slots_[index];
            LWLockAcquire(&slot.header.lock, LW_EXCLUSIVE);
            slot.forget();
            keys_[index] = key;
            slot.header.unlock();
        }
        LWLockRelease(&lock_);
        return index;
    }

    // A slot that was used since the hand last passed is spared, for one turn at most.
    int next_victim()
    {
        Assert(LWLockHeldByMeInMode(&lock_, LW_EXCLUSIVE));
        for (int passed = 0; passed < capacity; ++passed) {
            hand_ = (hand_ + 1) % capacity;
            if (!slots_[hand_].header.used_lately.exchange(false, std::memory_order_relaxed))
                break;
        }
        return hand_;
    }

    std::array<Slot, capacity> slots_{};
    std::array<SlotKey, capacity> keys_{};
    LWLock lock_{};
    int hand_ = 0;
};

} // namespace snowflake
