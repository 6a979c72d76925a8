#include "segments/generator.h"

#include "segments/bound_sequences.h"
#include "segments/cache.h"
#include "segments/remote_ranges.h"
#include "segments/settings.h"
#include "server/durability.h"
#include "server/settings.h"

extern "C" {
#include "utils/hsearch.h"
}

namespace snowflake
{

SegmentGenerator &SegmentGenerator::of(Oid relid)
{
    static HTAB *segments;
    if (segments == nullptr) {
        HASHCTL control{};
        control.keysize = sizeof(Oid);
        control.entrysize = sizeof(SegmentGenerator);
        segments = hash_create("pg_snowflake segments", 16, &control, HASH_ELEM | HASH_BLOBS);
    }

    if (void *found = hash_search(segments, &relid, HASH_FIND, nullptr))
        return *static_cast<SegmentGenerator *>(found);

    // Made-up OIDs must not take up memory.
    OpenSequence::open(relid).close();
    return *new (hash_search(segments, &relid, HASH_ENTER, nullptr)) SegmentGenerator(relid);
}

OpenSequence SegmentGenerator::open_to_draw(const CallSite *site) const
{
    require_server_settings();
    const OpenSequence sequence = OpenSequence::open(relid_);
    if (site == nullptr || site->via != Via::identity)
        sequence.require_privilege(ACL_USAGE | ACL_UPDATE);
    // As for nextval(), a read-only transaction may draw from a temporary sequence.
    constexpr const char *command = "segment_nextval()";
    if (!sequence.relation->rd_islocaltemp || IsInParallelMode())
        require_writable(site != nullptr ? site->command(command) : command);
    return sequence;
}

RangeBuffer::Claim SegmentGenerator::claim(const OpenSequence &sequence, int64 count)
{
    const RangeBuffer::Claim claim = sequence.is_parked()
                                         ? claim_remote(sequence, slot_hint_, count)
                                         : claim_local(sequence, slot_hint_, count);
    Assert(claim.receipt != InvalidXLogRecPtr);
    await_durable(claim.receipt);
    return claim;
}

int64 SegmentGenerator::next_from_window(CallSite &site)
{
    if (!site.trusts(checked_)) {
        contended_ = 0;
        return next_from_cache(site);
    }

    // Values are left in the window only if another backend has moved the cursor.
    chunk_ = window_.claim(chunk_size(contended_));
    contended_ += chunk_.count;
    return chunk_.count != 0 ? last_value_ = chunk_.pop() : next_from_cache(site);
}

int64 SegmentGenerator::next_from_cache(CallSite &site)
{
    // Without a stamp, every call comes here. That holds after an error, and for native behaviour.
    checked_ = {};
    const OpenSequence sequence = open_to_draw(&site);
    if (sequence.is_cacheable()) {
        const RangeBuffer::Claim claimed = claim(sequence, 1);
        window_ = claimed.window;
        position_ = window_.begin + 1;
        chunk_ = {};
        last_value_ = claimed.first;
        checked_ = site.stamp_checks();
    } else {
        if (uncached_file_ != file_number(sequence.relation))
            refuse_snowflake_sequence(relid_);
        uncached_file_ = file_number(sequence.relation);
        last_value_ = nextval_internal(relid_, false);
    }
    transaction_ = local_transaction_id();
    sequence.close();
    return last_value_;
}

int64 SegmentGenerator::current() const
{
    const OpenSequence sequence = OpenSequence::open(relid_);
    sequence.require_privilege(ACL_USAGE | ACL_SELECT);
    if (transaction_ != local_transaction_id())
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("no value of sequence \"%s\" has been drawn in this transaction",
                       sequence.name()),
                errhint("Call segment_currval() in the transaction that drew the value, or use "
                        "INSERT ... RETURNING."));
    sequence.close();
    return last_value_;
}

void SegmentGenerator::check_supply(int64 count)
{
    const OpenSequence sequence = open_to_draw(nullptr);
    if (const int64 left = values_left(sequence, slot_hint_); left < count)
        sequence.report_too_few(count, left);
    sequence.close();
}

Range SegmentGenerator::reserve(int64 count)
{
    if (count > segment_settings.max_range)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("cannot reserve %lld values at once", static_cast<long long>(count)),
                errdetail("pg_snowflake.segment_max_range is %d.", segment_settings.max_range),
                errhint("Reserve several smaller blocks."));

    // A chunk that this backend still holds would come after the block, though it lies below.
    checked_ = {};
    const OpenSequence sequence = open_to_draw(nullptr);
    const Range block{sequence.is_cacheable() ? claim(sequence, count).first
                                              : claim_uncached(sequence, count),
                      sequence.is_parked() ? 1 : sequence.rules.increment, count};
    last_value_ = block.last();
    transaction_ = local_transaction_id();
    sequence.close();
    return block;
}

} // namespace snowflake
