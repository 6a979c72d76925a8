#include "segment/slot_directory.h"

#include "pg/system_clock.h"
#include "segment/slot_block.h"

extern "C" {
#include "common/hashfn.h"
#include "utils/inval.h"
#include "utils/syscache.h"
}

namespace snowflake
{

Shared<SlotDirectory> slot_directory;

namespace
{

constexpr Millis sweep_interval{1000};
constexpr Millis evicting_for{60000};

LWLock *table_lock()
{
    return &segment_table->lock;
}

// The index of `wanted` among the places that are open to `key`.
std::optional<int> find_in(const SlotBlock &block, SlotKey key, SlotKey wanted)
{
    const SlotKey *begin = block.keys + block.bucket_of(key);
    const SlotKey *found = std::find(begin, begin + block.bucket_size, wanted);
    if (found == begin + block.bucket_size)
        return std::nullopt;
    return block.first_index + static_cast<int>(found - block.keys);
}

// The first block is searched last, so that all backends of this release agree on a sequence's slot
// even if release 1.0 has given it a second one there.
std::optional<int> find_slot(SlotKey key)
{
    std::optional<int> index;
    for (int number = slot_blocks->count() - 1; number >= 0 && !index; --number)
        index = find_in(slot_blocks->block(number), key, key);
    return index;
}

std::optional<int> find_free_slot(SlotKey key)
{
    std::optional<int> index;
    for (int number = 0; number < slot_blocks->count() && !index; ++number)
        index = find_in(slot_blocks->block(number), key, 0);
    return index;
}

void set_key(int index, SlotKey key)
{
    Assert(LWLockHeldByMeInMode(table_lock(), LW_EXCLUSIVE));
    const SlotBlock &block = slot_blocks->block_with(index);
    SegmentSlot &slot = SlotDirectory::lock_at(index, LW_EXCLUSIVE).slot;
    slot.forget();
    block.keys[index - block.first_index] = key;
    slot.header.unlock();
}

// Calls visit(index, key) for every slot in use, under the table's lock.
template <typename Visit>
void for_each_key(LWLockMode mode, Visit visit)
{
    LWLockAcquire(table_lock(), mode);
    for (int number = 0; number < slot_blocks->count(); ++number) {
        const SlotBlock &block = slot_blocks->block(number);
        for (int place = 0; place < block.size; ++place) {
            if (block.keys[place] != 0)
                visit(block.first_index + place, block.keys[place]);
        }
    }
    LWLockRelease(table_lock());
}

} // namespace

SegmentSlot &SlotDirectory::lock(Oid relid, int &index)
{
    for (const SlotKey key = slot_key(relid);; index = assign(key)) {
        const KeyedSlot found = lock_at(index, LW_EXCLUSIVE);
        if (found.key == key) {
            found.slot.header.note_use();
            return found.slot;
        }
        found.slot.header.unlock();
    }
}

int SlotDirectory::capacity()
{
    return SlotBlocks::capacity_of(slot_blocks->count());
}

KeyedSlot SlotDirectory::lock_at(int index, LWLockMode mode)
{
    const SlotBlock &block = slot_blocks->block_with(index);
    const int place = index - block.first_index;
    Assert(place >= 0 && place < block.size);
    LWLockAcquire(&block.slots[place].header.lock, mode);
    return {block.keys[place], block.slots[place]};
}

// A backend comes here once for each sequence, and scanning packed keys is fast enough for that.
int SlotDirectory::assign(SlotKey key)
{
    Assert(holds_no_lightweight_lock());
    for (bool may_evict = false;;) {
        LWLockAcquire(table_lock(), LW_EXCLUSIVE);
        const int seen_blocks = slot_blocks->count();
        std::optional<int> index = find_slot(key);
        if (!index) {
            index = find_free_slot(key);
            if (!index && may_evict)
                index = next_victim(key);
            if (index)
                set_key(*index, key);
        }
        LWLockRelease(table_lock());

        if (index)
            return *index;
        may_evict = !make_room(seen_blocks);
    }
}

// Returns whether it has freed or added slots. A cache that cannot grow calls this for every
// sequence that it lacks, so it looks for dropped databases only once in each sweep_interval.
bool SlotDirectory::make_room(int seen_blocks)
{
    const bool may_grow = slot_blocks->may_grow();
    if (may_grow || uptime() >= next_sweep_.load()) {
        next_sweep_ = uptime() + sweep_interval;
        if (free_slots_of_dropped_databases())
            return true;
    }
    return may_grow && slot_blocks->grow(seen_blocks);
}

// The search starts at a random slot, so that each block gives up slots in proportion to its size.
// A slot that was used since a search last passed is spared, for one turn at most.
int SlotDirectory::next_victim(SlotKey key)
{
    evicted_at_ = uptime();
    int turn = static_cast<int>(murmurhash32(++evictions_) % capacity());
    const SlotBlock &block = slot_blocks->block_with(turn);
    const int bucket = block.bucket_of(key);
    for (const int end = turn + block.bucket_size; turn < end; ++turn) {
        if (!block.slots[bucket + turn % block.bucket_size].header.clear_use())
            break;
    }
    return block.first_index + bucket + turn % block.bucket_size;
}

bool SlotDirectory::has_slots_in_database()
{
    bool found = false;
    for_each_key(LW_SHARED, [&](int, SlotKey key) { found |= database_of(key) == MyDatabaseId; });
    return found;
}

void SlotDirectory::free_slot_of(Oid relid)
{
    LWLockAcquire(table_lock(), LW_EXCLUSIVE);
    while (const std::optional<int> index = find_slot(slot_key(relid)))
        set_key(*index, 0);
    LWLockRelease(table_lock());
}

// This has to look for dropped databases, because no event trigger fires for DROP DATABASE, and
// there is no hook without preloading.
bool SlotDirectory::free_slots_of_dropped_databases()
{
    List *databases = NIL;
    for_each_key(LW_SHARED, [&](int, SlotKey key) {
        if (databases == NIL || llast_oid(databases) != database_of(key))
            databases = lappend_oid(databases, database_of(key));
    });
    list_sort(databases, list_oid_cmp);
    list_deduplicate_oid(databases);

    // Each of these databases was created before this point, so a database that the catalog lacks
    // now has been dropped.
    AcceptInvalidationMessages();
    bool has_freed = false;
    for (int position = 0; position < list_length(databases); ++position) {
        const Oid database = list_nth_oid(databases, position);
        if (SearchSysCacheExists1(DATABASEOID, ObjectIdGetDatum(database)))
            continue;
        for_each_key(LW_EXCLUSIVE, [&](int index, SlotKey key) {
            if (database_of(key) == database)
                set_key(index, 0);
        });
        has_freed = true;
    }
    list_free(databases);
    return has_freed;
}

CacheUsage SlotDirectory::usage() const
{
    LWLockAcquire(table_lock(), LW_SHARED);
    CacheUsage usage{0, static_cast<int64>(SlotBlocks::bytes_of(slot_blocks->count())), evictions_,
                     evictions_ > 0 && elapsed_since(evicted_at_) < evicting_for};
    LWLockRelease(table_lock());
    for_each_key(LW_SHARED, [&](int, SlotKey) { ++usage.entries; });
    return usage;
}

} // namespace snowflake
