// Slots in shared memory, found by a database and a relation. When no slot is free for a key, the
// table takes back the slots of dropped databases, then grows if it may, and only then evicts.
//
// Slots come in buckets. The first block is the one bucket in the table itself. Each added block is
// a DSM segment with as many buckets as all earlier blocks together. A key can be in only one
// bucket of each block, so finding it needs no index. No block is ever removed, because backends
// keep pointers into its slots.
//
// Lock order: the table's lock, then one slot's lock. A key changes only under both locks, so
// either one is enough to read it.
#pragma once

#include "pg/clock.h"
#include "pg/shared_memory.h"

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
};

struct SlotUsage {
    int64 entries;
    int64 bytes;
    int64 evictions;
    bool is_evicting;
};

// A Slot has a SlotHeader `header`, and forget(), which readies it for another key. A server has
// one table for each type of slot.
template <typename Slot, int bucket_size>
class SlotTable
{
public:
    explicit SlotTable(int tranche) : first_(tranche) { LWLockInitialize(&lock_, tranche); }

    // Locks the key's slot, making one if need be. `index` is where the caller last found it. The
    // table may grow to `max_bytes` for that.
    Slot &lock(SlotKey key, int &index, LWLockMode mode, size_t max_bytes = 0)
    {
        for (;; index = assign(key, max_bytes)) {
            const auto [found, slot] = lock_at(index, mode);
            if (found == key) {
                slot.header.note_use();
                return slot;
            }
            slot.header.unlock();
        }
    }

    // Every index below capacity() has a slot. lock_at() gives it with its key.
    int capacity() const { return bucket_size << (blocks_ - 1); }
    std::pair<SlotKey, Slot &> lock_at(int index, LWLockMode mode)
    {
        Bucket &holder = bucket(index / bucket_size);
        Slot &slot = holder.slots[index % bucket_size];
        LWLockAcquire(&slot.header.lock, mode);
        return {holder.keys[index % bucket_size], slot};
    }

    // Calls visit(index, key) for every slot in use, under the table's lock.
    template <typename Visit>
    void for_each_key(LWLockMode mode, Visit visit)
    {
        LWLockAcquire(&lock_, mode);
        for (int number = 0; number < capacity() / bucket_size; ++number) {
            const auto &keys = bucket(number).keys;
            for (int place = 0; place < bucket_size; ++place) {
                if (keys[place] != 0)
                    visit(number * bucket_size + place, keys[place]);
            }
        }
        LWLockRelease(&lock_);
    }

    bool has_slot(SlotKey key)
    {
        LWLockAcquire(&lock_, LW_SHARED);
        const bool is_found = find(key, key).has_value();
        LWLockRelease(&lock_);
        return is_found;
    }

    void free_slot(SlotKey key)
    {
        LWLockAcquire(&lock_, LW_EXCLUSIVE);
        if (const std::optional<int> index = find(key, key))
            set_key(*index, 0);
        LWLockRelease(&lock_);
    }

    // Returns whether it has freed any. It has to look for dropped databases, because no event
    // trigger fires for DROP DATABASE, and there is no hook without preloading.
    bool free_slots_of_dropped_databases()
    {
        List *databases = NIL;
        for_each_key(LW_SHARED, [&](int, SlotKey key) {
            if (databases == NIL || llast_oid(databases) != database_of(key))
                databases = lappend_oid(databases, database_of(key));
        });
        list_sort(databases, list_oid_cmp);
        list_deduplicate_oid(databases);

        // Each of these databases was created before this point, so a database that the catalog
        // lacks now has been dropped.
        AcceptInvalidationMessages();
        bool has_freed = false;
        foreach_oid(database, databases) {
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

    SlotUsage usage()
    {
        LWLockAcquire(&lock_, LW_SHARED);
        SlotUsage usage{0, static_cast<int64>(bytes_of(blocks_)), evictions_,
                        evictions_ > 0 && elapsed_since(evicted_at_) < std::chrono::minutes{1}};
        LWLockRelease(&lock_);
        for_each_key(LW_SHARED, [&](int, SlotKey) { ++usage.entries; });
        return usage;
    }

    // The size of the first `blocks` blocks, which is also that of the next one.
    static constexpr size_t bytes_of(int blocks) { return sizeof(Bucket) << (blocks - 1); }

private:
    static constexpr int max_blocks = 10;

    struct Bucket {
        explicit Bucket(int tranche)
        {
            for (Slot &slot : slots)
                LWLockInitialize(&slot.header.lock, tranche);
        }

        std::array<Slot, bucket_size> slots{};
        std::array<SlotKey, bucket_size> keys{};
    };

    // Block b > 0 has the 2^(b-1) buckets from number 2^(b-1) on.
    static int block_with(int bucket)
    {
        return bucket == 0 ? 0 : pg_leftmost_one_pos32(bucket) + 1;
    }
    static int bucket_for(SlotKey key, int block)
    {
        const uint32 hash = murmurhash32(hash_combine(murmurhash32(key >> 32), key));
        const uint32 first = (1U << block) / 2;
        return static_cast<int>(block == 0 ? 0 : first + hash % first);
    }

    // Maps the bucket's block, if this process has not done so yet.
    Bucket &bucket(int number)
    {
        const int block = block_with(number);
        Assert(block < blocks_);
        if (block == 0)
            return first_;
        if (unlikely(mapped_[block] == nullptr))
            mapped_[block] = reinterpret_cast<Bucket *>(attach_dsm(handles_[block]));
        return mapped_[block][number - (1 << block) / 2];
    }

    // The index of `wanted` among the places that are open to `key`.
    std::optional<int> find(SlotKey key, SlotKey wanted)
    {
        for (int block = 0; block < blocks_; ++block) {
            const int number = bucket_for(key, block);
            const auto &keys = bucket(number).keys;
            if (const auto *found = std::find(keys.begin(), keys.end(), wanted);
                found != keys.end())
                return number * bucket_size + static_cast<int>(found - keys.begin());
        }
        return std::nullopt;
    }

    void set_key(int index, SlotKey key)
    {
        Assert(LWLockHeldByMeInMode(&lock_, LW_EXCLUSIVE));
        Slot &slot = lock_at(index, LW_EXCLUSIVE).second;
        slot.forget();
        bucket(index / bucket_size).keys[index % bucket_size] = key;
        slot.header.unlock();
    }

    // A backend comes here once for each key, and scanning packed keys is fast enough for that.
    int assign(SlotKey key, size_t max_bytes)
    {
        Assert(holds_no_lightweight_lock());
        for (bool may_evict = false;;) {
            LWLockAcquire(&lock_, LW_EXCLUSIVE);
            const int seen_blocks = blocks_;
            std::optional<int> index = find(key, key);
            if (!index) {
                index = find(key, 0);
                if (!index && may_evict)
                    index = next_victim(key);
                if (index)
                    set_key(*index, key);
            }
            LWLockRelease(&lock_);

            if (index)
                return *index;
            may_evict = !make_room(seen_blocks, max_bytes);
        }
    }

    // Returns whether it has freed or added slots. A table that cannot grow calls this for every
    // key that it lacks, so it looks for dropped databases only once a second.
    bool make_room(int seen_blocks, size_t max_bytes)
    {
        const bool may_grow = seen_blocks < max_blocks && bytes_of(seen_blocks + 1) <= max_bytes &&
                              uptime() >= next_growth_.load();
        if (may_grow || uptime() >= next_sweep_.load()) {
            next_sweep_ = uptime() + std::chrono::seconds{1};
            if (free_slots_of_dropped_databases())
                return true;
        }
        return may_grow && grow(seen_blocks);
    }

    // Adds block number `block`, unless another process has. Containers often have little shared
    // memory, and a draw must not fail for that when it could evict instead.
    bool grow(int block)
    {
        LWLockAcquire(&lock_, LW_EXCLUSIVE);
        if (blocks_ == block) {
            ErrorData *error = nullptr;
            dsm_segment *dsm = try_create_dsm(bytes_of(block), &error);
            if (dsm == nullptr) { // the lock is gone
                next_growth_ = uptime() + std::chrono::minutes{1};
                ereport(LOG, errcode(error->sqlerrcode),
                        errmsg("could not enlarge the cache of sequences"),
                        errdetail("The cause was: %s.", error->message),
                        errhint("Give the server more dynamic shared memory (in a container, a "
                                "larger /dev/shm), or lower pg_snowflake.segment_cache_size."),
                        errhidestmt(true));
                return false;
            }
            mapped_[block] = static_cast<Bucket *>(dsm_segment_address(dsm));
            for (int number = 0; number < (1 << block) / 2; ++number)
                new (&mapped_[block][number]) Bucket(lock_.tranche);
            handles_[block] = dsm_segment_handle(dsm);
            blocks_ = block + 1;
        }
        LWLockRelease(&lock_);
        return true;
    }

    // The search starts at a random slot, so that each block gives up slots in proportion to its
    // size. A slot that was used since a search last passed is spared, for one turn at most.
    int next_victim(SlotKey key)
    {
        evicted_at_ = uptime();
        int turn = static_cast<int>(murmurhash32(++evictions_) % capacity());
        const int number = bucket_for(key, block_with(turn / bucket_size));
        auto &slots = bucket(number).slots;
        for (const int end = turn + bucket_size; turn < end; ++turn) {
            if (!slots[turn % bucket_size].header.used_lately.exchange(false))
                break;
        }
        return number * bucket_size + turn % bucket_size;
    }

    Bucket first_;
    LWLock lock_{};

    // Sequentially consistent. It is raised after a block and its handle are ready, and is read
    // before them.
    std::atomic<int> blocks_{1};
    std::array<dsm_handle, max_blocks> handles_{};
    static inline std::array<Bucket *, max_blocks> mapped_; // each process has its own

    // These change under the table's lock.
    int64 evictions_ = 0;
    Uptime evicted_at_{};

    // These need no order: a stale value only makes a process try once more.
    std::atomic<Uptime> next_sweep_{};
    std::atomic<Uptime> next_growth_{};
};

} // namespace snowflake
