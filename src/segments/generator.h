// Drawing from one sequence in one backend.
//
// Once in each statement, and at the end of each window, it goes to the shared cache, which
// checks the sequence's page. In between it claims from its window with one atomic operation.
// It claims one value at a time, and so leaves no gaps, until it finds that another backend is
// drawing at the same moment; then it takes growing chunks, so that they stop sharing a cache line.
#pragma once

#include "core/range_buffer.h"
#include "segments/open_sequence.h"
#include "server/call_site.h"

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
        if (unlikely(last == nullptr || last->relid_ != relid))
            site.generator = &of(relid);
        return *static_cast<SegmentGenerator *>(site.generator);
    }

    int64 next(CallSite &site)
    {
        if (site.trusts(checked_)) {
            if (chunk_.count != 0)
                return last_value_ = chunk_.pop();
            if (likely(contended_ == 0) && likely(window_.claim_at(position_))) {
                ++position_;
                return last_value_ += window_.step;
            }
        }
        return next_from_window(site);
    }

    // Makes the next draw look at the sequence again, even within the same statement.
    void distrust_cache() { checked_ = {}; }

    // The last value of this transaction.
    int64 current() const;

    // Raises an error unless the sequence has `count` values left.
    void check_supply(int64 count);

    Range reserve(int64 count);

private:
    explicit SegmentGenerator(Oid relid) : relid_(relid) {}

    int64 next_from_window(CallSite &site);
    int64 next_from_cache(CallSite &site);
    OpenSequence open_to_draw(const CallSite *site) const;
    RangeBuffer::Claim claim(const OpenSequence &sequence, int64 count);

    Oid relid_; // first, as the key of the backend's hash table
    int slot_hint_ = 0;
    Oid uncached_file_ = InvalidOid; // in which native nextval() was last found to be allowed
    Stamp checked_{};
    Chunk chunk_{};
    Window window_{};
    uint64 position_ = 0; // after that of last_value_, while there is no contention
    int64 contended_ = 0; // values taken since this statement first met another's claim
    int64 last_value_ = 0;
    LocalTransactionId transaction_ = InvalidLocalTransactionId; // that last_value_ belongs to
};

} // namespace snowflake
