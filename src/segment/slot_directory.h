// Which sequence has which slot of the cache. When no slot is free for one, the cache takes back
// the slots of dropped databases, then grows, and only then evicts.
//
// A backend of release 1.0 sees only the first block, and can give a sequence a second slot there.
// That causes gaps but no repeats: a new range is written to the page before its first value is
// taken, and the changed page makes the other slot drop its ranges.
//
// Lock order: the table's lock, then one slot's lock. A key changes only under both locks, so
// either one is enough to read it.
#pragma once

#include "pg/shared_memory.h"
#include "segment/cache_slot.h"

namespace snowflake
{

// A slot that is locked, with the key that it has.
struct KeyedSlot {
    SlotKey key;
    SegmentSlot &slot;
};

struct CacheUsage {
    int64 entries;
    int64 bytes;
    int64 evictions;
    bool is_evicting;
};

class SlotDirectory
{
public:
    explicit SlotDirectory(int /*tranche*/) {}

    // Locks the slot of a sequence to write, making one if need be. `index` is where the caller
    // last found it.
    SegmentSlot &lock(Oid relid, int &index);

    // Every index below capacity() has a slot.
    static int capacity();
    static KeyedSlot lock_at(int index, LWLockMode mode);

    // Whether a sequence of this database has a slot.
    static bool has_slots_in_database();

    static void free_slot_of(Oid relid);

    // Returns whether it has freed any.
    static bool free_slots_of_dropped_databases();

    CacheUsage usage() const;

private:
    int assign(SlotKey key);
    bool make_room(int seen_blocks);
    int next_victim(SlotKey key);

    // These change under the table's lock.
    int64 evictions_ = 0;
    Uptime evicted_at_{};

    std::atomic<Uptime> next_sweep_{}; // a late reader only sweeps once more
};

extern Shared<SlotDirectory> slot_directory;

} // namespace snowflake
