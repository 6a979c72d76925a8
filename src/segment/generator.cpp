#include "segment/generator.h"

#include "pg/settings.h"
#include "segment/bound_sequences.h"
#include "segment/cache.h"
#include "segment/remote_ranges.h"
#include "segment/settings.h"
#include "segment/standbys.h"
#include "sequence/durability.h"
#include "sequence/write_checks.h"

extern "C" {
#include "access/parallel.h"
#include "utils/hsearch.h"
}

namespace snowflake
{

SegmentGenerator &SegmentGenerator::of(Oid relid)
{
    static HTAB *generators;
    if (generators == nullptr) {
        HASHCTL control{};
        control.keysize = sizeof(Oid);
        control.entrysize = sizeof(SegmentGenerator);
        generators = hash_create("pg_snowflake segments", 16, &control, HASH_ELEM | HASH_BLOBS);
    }

    if (void *found = hash_search(generators, &relid, HASH_FIND, nullptr))
        return *static_cast<SegmentGenerator *>(found);

    // Raise the error for a bad OID first, so that made-up OIDs cannot fill the table.
    OpenSequence::open(relid).close();
    return *new (hash_search(generators, &relid, HASH_ENTER, nullptr)) SegmentGenerator(relid);
}

OpenSequence SegmentGenerator::open_to_draw(const CallSite *site, const Periods *periods) const
{
    require_server_settings();
    OpenSequence sequence = OpenSequence::open(relid_);
    sequence.periods = periods;
    if (periods != nullptr)
        periods->admit(sequence);
    else if (site == nullptr || site->via != Via::identity)
        sequence.require_privilege(ACL_USAGE | ACL_UPDATE);
    // As for nextval(), a read-only transaction may draw from a temporary sequence.
    const char *command = periods != nullptr ? "segment_dated()" : "segment_nextval()";
    if (!sequence.relation->rd_islocaltemp || IsParallelWorker())
        require_may_draw(site != nullptr ? site->command(command) : command);
    return sequence;
}

RangeBuffer::Claim SegmentGenerator::claim(const OpenSequence &sequence, int64 count)
{
    const RangeBuffer::Claim claim = sequence.is_parked() ? claim_remote(sequence, hint_, count)
                                                          : claim_local(sequence, hint_, count);
    Assert(claim.receipt != InvalidXLogRecPtr);
    await_durable(claim.receipt);
    if (!sequence.is_parked())
        standbys->await(claim.receipt, relid_);
    return claim;
}

int64 SegmentGenerator::next_with_checks(CallSite &site, const Periods *periods)
{
    if (const Period period = periods != nullptr ? periods->current() : Period{};
        unlikely(!(period == period_))) {
        distrust(checked_);
        standing_ = {};
        period_ = period;
    }

    const bool has_value = site.trusts(checked_) ? take_ready_value() || take_from_contended_slice()
                                                 : take_first_of_statement(site);
    if (!has_value)
        take_from_cache(site, periods);
    site.warm_if_trusted(checked_);
    return last_value_;
}

// Call it after take_ready_value() has failed. If the slice still has values, the cause was another
// backend's claim, and a chunk is taken.
bool SegmentGenerator::take_from_contended_slice()
{
    chunk_ = slice_.claim(chunk_size(contended_));
    contended_ += chunk_.count;
    if (chunk_.count == 0)
        return false;
    last_value_ = chunk_.pop();
    return true;
}

// Draws from the previous statement's slice, if that statement's checks still hold. What is left of
// its chunk is dropped, since other backends may have drawn greater values meanwhile.
bool SegmentGenerator::take_first_of_statement(CallSite &site)
{
    distrust(checked_);
    contended_ = 0;
    chunk_ = {};

    const Stamp stamp = site.stamp_checks();
    if (!standing_.hold(relid_, stamp.caller) || !hint_.page.is_unchanged() ||
        !known_durable(receipt_) || (is_local_ && !standbys->are_known_to_have(receipt_)))
        return false;
    const std::optional<uint64_t> position = slice_.claim_next();
    if (!position)
        return false;

    hint_.header->note_use();
    position_ = *position + 1;
    transaction_ = local_transaction_id();
    last_value_ = slice_.value_at(*position);
    checked_ = stamp;
    return true;
}

void SegmentGenerator::take_from_cache(CallSite &site, const Periods *periods)
{
    // Discard the checks first. They stay discarded after an error, and for a sequence that is not
    // cacheable, so that every such call comes back here.
    distrust(checked_);
    standing_ = {};

    const Stamp stamp = site.stamp_checks();
    const StandingChecks made(stamp.caller);
    const OpenSequence sequence = open_to_draw(&site, periods);
    if (sequence.is_cacheable()) {
        const RangeBuffer::Claim claimed = claim(sequence, 1);
        slice_ = claimed.slice;
        // The range may reach past the end of the period, if segment_nextval() or a segment_dated()
        // with other arguments reserved it.
        if (periods != nullptr)
            slice_.end_with(periods->after(sequence, claimed.first - 1).last);
        receipt_ = claimed.receipt;
        is_local_ = !sequence.is_parked();
        position_ = slice_.begin + 1;
        chunk_ = {};
        last_value_ = claimed.first;
        checked_ = stamp;
        standing_ = made;
    } else {
        last_value_ = next_uncached(sequence);
    }
    transaction_ = local_transaction_id();
    sequence.close();
}

int64 SegmentGenerator::next_uncached(const OpenSequence &sequence)
{
    if (uncached_file_ != file_number(sequence.relation))
        refuse_snowflake_sequence(relid_);
    uncached_file_ = file_number(sequence.relation);
    // Native nextval() cannot draw a dated serial, and refuses a parallel query's leader.
    if (sequence.periods == nullptr && !IsInParallelMode())
        return nextval_internal(relid_, false);

    const UncachedClaim claimed = claim_uncached(sequence, 1);
    await_durable_at_commit(claimed.lsn);
    return claimed.first;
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
    if (const int64 left = values_left(sequence, hint_); left < count)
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

    // Drop this backend's chunk. Its values lie below the block, and must not be returned after it.
    distrust(checked_);
    const OpenSequence sequence = open_to_draw(nullptr);
    Range block{0, sequence.is_parked() ? 1 : sequence.rules.increment, count};
    if (sequence.is_cacheable()) {
        block.first = claim(sequence, count).first;
    } else {
        const UncachedClaim claimed = claim_uncached(sequence, count);
        await_durable(claimed.lsn);
        block.first = claimed.first;
    }
    last_value_ = block.last();
    transaction_ = local_transaction_id();
    sequence.close();
    return block;
}

} // namespace snowflake
