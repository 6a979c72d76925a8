// The blocks of slots that make up the cache of sequences.
//
// The first block is the table of release 1.0, in which a key can be anywhere. Each added block is
// a DSM segment of its own, as large as all earlier blocks together. In an added block a key can be
// only in one bucket, so finding it needs no index. No block is ever removed, because a backend's
// Slice points to the cursor in its slot.
#pragma once

#include "pg/shared_memory.h"
#include "segment/cache_slot.h"

namespace snowflake
{

constexpr int first_block_size = 4096;

struct SegmentTable {
    explicit SegmentTable(int tranche);

    std::array<SegmentSlot, first_block_size> slots{};
    std::array<SlotKey, first_block_size> keys{};
    LWLock lock{}; // for the keys of every block
    int hand = 0;  // where release 1.0 evicts next
};

// One process's view of a block. Slots are numbered through all blocks.
struct SlotBlock {
    SegmentSlot *slots;
    SlotKey *keys;
    int first_index;
    int size;
    int bucket_size;

    // The first of the `bucket_size` places where the key can be.
    int bucket_of(SlotKey key) const;
};

class SlotBlocks
{
public:
    static constexpr int max_count = 10;

    static constexpr int capacity_of(int count) { return first_block_size << (count - 1); }
    static constexpr size_t bytes_of(int count)
    {
        return capacity_of(count) * (sizeof(SegmentSlot) + sizeof(SlotKey));
    }

    explicit SlotBlocks(int /*tranche*/) {}

    int count() const { return count_; }

    // A block by its number, or by the index of one of its slots. Both functions map the block if
    // this process has not done so yet.
    const SlotBlock &block(int number) const;
    const SlotBlock &block_with(int index) const;

    // Whether another block would fit in segment_cache_size, and no attempt to grow has failed
    // lately.
    bool may_grow() const;

    // Adds a block, unless there are more than `seen_count` already. Returns false, and logs why,
    // if the system has no memory for it. The caller must hold no lightweight lock.
    bool grow(int seen_count);

private:
    void add_block();

    // count_ is raised after a block and its handle are ready, and is read before them.
    std::atomic<int> count_{1};
    std::array<dsm_handle, max_count> handles_{};
    std::atomic<Uptime> retry_at_{}; // a late reader only tries once more
};

// The manual gives both of these sizes.
static_assert(SlotBlocks::bytes_of(1) < 2000000 && SlotBlocks::bytes_of(6) < 64000000);

extern Shared<SegmentTable> segment_table;
extern Shared<SlotBlocks> slot_blocks;

} // namespace snowflake
