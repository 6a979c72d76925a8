// A fixed number of slots in shared memory, found by key and evicted when they run out.
//
// Lock order: the table's lock, then one slot's lock. A key changes only under both locks, so
// either one is enough to read it.
#pragma once

#include "sequence/slot_header.h"

namespace snowflake
{

// A Slot has a SlotHeader `header`, and forget(), which readies it for another key.
template <typename Slot, int capacity>
class SlotTable
{
public:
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
            Slot &slot = slots_[hint];
            LWLockAcquire(&slot.header.lock, mode);
            if (keys_[hint] == key) {
                slot.header.note_use();
                return slot;
            }
            slot.header.unlock();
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

    // A clock sweep: the hand skips slots that were used since it last passed them, but gives up
    // after one full turn.
    int next_victim()
    {
        Assert(LWLockHeldByMeInMode(&lock_, LW_EXCLUSIVE));
        for (int passed = 0; passed < capacity; ++passed) {
            hand_ = (hand_ + 1) % capacity;
            if (!slots_[hand_].header.clear_use())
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
