// The two halves of the margin of a local sequence. After a takeover the sequence skips ahead by
// it, and a primary gives no value beyond what its standbys would skip. README.md has the argument.
#pragma once

#include "segment/cache.h"
#include "sequence/old_files.h"
#include "sequence/session.h"

namespace snowflake
{

// Makes the skip that the sequence owes, if any. Call it before each draw that looks at the page.
void skip_after_takeover(const CacheRequest &request, SegmentCursor &cursor);

// The same, for a sequence whose values are about to come from elsewhere, and from above its page.
void skip_before_leaving(const OpenSequence &sequence);

// One claim's check against the standbys. Its functions are called in this order.
class StandbyCheck
{
public:
    // The caller holds no lightweight lock.
    explicit StandbyCheck(const CacheRequest &request);

    // Each time that the slot has been locked. If this returns false, the caller must unlock the
    // slot, call look_up_limit(), and lock it again.
    bool begin(CacheSlot &slot, bool may_reserve);
    int64 look_up_limit(SegmentCursor &cursor);

    // After a reservation.
    void note_reservation(CacheSlot &slot) const;

    // After the claim, and before the slot is unlocked. Ends the slice within the margin. Returns
    // the record that the standbys must have before the claim is used, if any.
    XLogRecPtr confine(CacheSlot &slot, RangeBuffer::Claim &claim) const;

    // In place of all those, for a draw of `first` that has bypassed the cache because this
    // transaction has altered the sequence. Waits if the old files were raised beyond the margin.
    void await_old_files(SegmentCursor &cursor, int64 first, const Raised &raised);

private:
    // How many values from `first` on are within the margin.
    int64 allowed_from(const CacheSlot &slot, int64 first) const;

    const CacheRequest &request_;
    XLogRecPtr flushed_; // by all standbys that count
    int64 value_ = 0;    // the page's, at begin()
    std::optional<int64> limit_;
};

} // namespace snowflake
