#include "segment/slot_block.h"

#include "pg/system_clock.h"
#include "segment/settings.h"

extern "C" {
#include "common/hashfn.h"
#include "port/pg_bitutils.h"
#include "utils/resowner.h"
}

namespace snowflake
{

Shared<SegmentTable> segment_table;
Shared<SlotBlocks> slot_blocks;

namespace
{

constexpr int bucket_count = 128;
constexpr Millis retry_interval{60000};

std::array<SlotBlock, SlotBlocks::max_count> mapped;

SlotBlock added_block(int number, void *base)
{
    const int size = SlotBlocks::capacity_of(number);
    auto *slots = static_cast<SegmentSlot *>(base);
    return {slots, reinterpret_cast<SlotKey *>(slots + size), size, size, size / bucket_count};
}

SlotBlock map_block(int number, dsm_handle handle)
{
    if (number == 0)
        return {segment_table->slots.data(), segment_table->keys.data(), 0, first_block_size,
                first_block_size};

    return added_block(number, attach_dsm(handle));
}

} // namespace

SegmentTable::SegmentTable(int tranche)
{
    LWLockInitialize(&lock, tranche);
    for (SegmentSlot &slot : slots)
        LWLockInitialize(&slot.header.lock, tranche);
}

int SlotBlock::bucket_of(SlotKey key) const
{
    const uint32 hash = murmurhash32(hash_combine(murmurhash32(key >> 32), key));
    return static_cast<int>(hash % (size / bucket_size)) * bucket_size;
}

const SlotBlock &SlotBlocks::block(int number) const
{
    if (unlikely(mapped[number].slots == nullptr)) {
        if (number >= count_)
            elog(ERROR, "the cache of sequences has no block %d", number);
        mapped[number] = map_block(number, handles_[number]);
    }
    return mapped[number];
}

const SlotBlock &SlotBlocks::block_with(int index) const
{
    return block(index < first_block_size ? 0
                                          : pg_leftmost_one_pos32(index / first_block_size) + 1);
}

bool SlotBlocks::may_grow() const
{
    const int count = count_;
    return count < max_count &&
           bytes_of(count + 1) <= static_cast<size_t>(segment_settings.cache_size_mb) << 20 &&
           uptime() >= retry_at_.load();
}

void SlotBlocks::add_block()
{
    const int number = count_;
    dsm_segment *segment = dsm_create(bytes_of(number), 0);
    const SlotBlock block = added_block(number, dsm_segment_address(segment));
    for (int place = 0; place < block.size; ++place) {
        SegmentSlot *slot = new (&block.slots[place]) SegmentSlot{};
        LWLockInitialize(&slot->header.lock, segment_table->lock.tranche);
        block.keys[place] = 0;
    }
    dsm_pin_segment(segment);
    dsm_pin_mapping(segment);
    mapped[number] = block;
    handles_[number] = dsm_segment_handle(segment);
    count_ = number + 1;
}

// Containers often have little shared memory, and a draw must not fail for that when it could evict
// instead. So this catches the error, and does so without a subtransaction, which could not begin
// in a parallel query. That is safe because a failed dsm_create() leaves only lightweight locks and
// its descriptor behind. The locks are released here, and the descriptor by a resource owner that
// is made for the purpose.
bool SlotBlocks::grow(int seen_count)
{
    Assert(holds_no_lightweight_lock());
    MemoryContext context = CurrentMemoryContext;
    ResourceOwner caller = CurrentResourceOwner;
    ResourceOwner owner = ResourceOwnerCreate(caller, "pg_snowflake cache");
    ErrorData *volatile error = nullptr;

    CurrentResourceOwner = owner;
    PG_TRY();
    {
        LWLockAcquire(&segment_table->lock, LW_EXCLUSIVE);
        if (count_ == seen_count)
            add_block();
        LWLockRelease(&segment_table->lock);
    }
    PG_CATCH();
    {
        LWLockReleaseAll();
        MemoryContextSwitchTo(context);
        error = CopyErrorData();
        FlushErrorState();
    }
    PG_END_TRY();
    for (const auto phase :
         {RESOURCE_RELEASE_BEFORE_LOCKS, RESOURCE_RELEASE_LOCKS, RESOURCE_RELEASE_AFTER_LOCKS})
        ResourceOwnerRelease(owner, phase, false, false);
    CurrentResourceOwner = caller;
    ResourceOwnerDelete(owner);

    if (error == nullptr)
        return true;
    retry_at_ = uptime() + retry_interval;
    ereport(LOG, errcode(error->sqlerrcode), errmsg("could not enlarge the cache of sequences"),
            errdetail("The cause was: %s.", error->message),
            errhint("Give the server more dynamic shared memory, or lower "
                    "pg_snowflake.segment_cache_size."),
            errhidestmt(true));
    return false;
}

} // namespace snowflake
