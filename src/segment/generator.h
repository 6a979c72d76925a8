// Drawing from one sequence in one backend.
//
// The generator keeps a slice of the range in the shared cache (see core/range_buffer.h), and
// claims each value from it with one atomic operation. Each statement first checks that the
// sequence is unchanged. If it has changed, or the slice is used up, the generator locks the
// cache's slot and gets a new slice.
//
// The generator claims one value at a time, and so leaves no gaps, until it finds that another
// backend is drawing at the same moment. Then it takes growing chunks, so that the backends do not
// fight over the cursor's cache line.
#pragma once

#include "segment/cache_slot.h"
#include "segment/periods.h"
#include "sequence/call_site.h"
#include "sequence/standing_checks.h"

namespace snowflake
{

class SegmentGenerator
{
public:
    // The result lasts as long as the backend.
    static SegmentGenerator &of(Oid relid);

    static SegmentGenerator &at(CallSite &site, Oid relid)
    {
        const auto *last = static_cast<SegmentGenerator *>(site.generator);
        if (unlikely(last == nullptr || last->relid_ != relid)) {
            site.cool();
            site.generator = &of(relid);
        }
        return *static_cast<SegmentGenerator *>(site.generator);
    }

    int64 next(CallSite &site)
    {
        return site.is_warm() && take_ready_value() ? last_value_ : next_with_checks(site);
    }

    // The two halves of next(). take_ready_value() is only for a warm site, and sets last_value()
    // if it returns true. If next_with_checks() is given `periods`, it draws a dated serial, and so
    // do the calls of take_ready_value() that follow.
    bool take_ready_value()
    {
        if (chunk_.count != 0) {
            last_value_ = chunk_.pop();
            return true;
        }
        if (unlikely(contended_ != 0) || unlikely(!slice_.claim_at(position_)))
            return false;
        ++position_;
        last_value_ += slice_.step;
        return true;
    }
    int64 next_with_checks(CallSite &site, const Periods *periods = nullptr);

    Oid relid() const { return relid_; }
    int64 last_value() const { return last_value_; }

    // Makes the next draw look at the sequence again, even within the same statement.
    void distrust_cache() { distrust(checked_); }

    // The last value of this transaction.
    int64 current() const;

    // Raises an error unless the sequence has `count` values left.
    void check_supply(int64 count);

    Range reserve(int64 count);

private:
    explicit SegmentGenerator(Oid relid) : relid_(relid) {}

    bool take_first_of_statement(CallSite &site);
    bool take_from_contended_slice();
    void take_from_cache(CallSite &site, const Periods *periods);
    int64 next_uncached(const OpenSequence &sequence);
    OpenSequence open_to_draw(const CallSite *site, const Periods *periods = nullptr) const;
    RangeBuffer::Claim claim(const OpenSequence &sequence, int64 count);

    Oid relid_;                      // first, as the key of the backend's hash table
    Oid uncached_file_ = InvalidOid; // its file when last found not bound to Snowflake IDs
    Stamp checked_{};
    Chunk chunk_{};
    Slice slice_{};
    uint64 position_ = 0; // the cursor's expected position, while there is no contention
    int64 contended_ = 0; // values taken since this statement first met another's claim
    int64 last_value_ = 0;
    LocalTransactionId transaction_ = InvalidLocalTransactionId; // that last_value_ belongs to

    // What lets a later statement go on with the slice.
    StandingChecks standing_;
    Period period_{}; // the current one when a dated serial's slice was taken; otherwise zeros
    XLogRecPtr receipt_ = InvalidXLogRecPtr;
    bool is_local_ = false;
    SlotHint hint_;
};

} // namespace snowflake
