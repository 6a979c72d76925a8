#include "segment/remote/fetch_order.h"

#include "pg/system_clock.h"
#include "segment/remote/store_errors.h"
#include "segment/slot_block.h"
#include "segment/slot_directory.h"

namespace snowflake
{
namespace
{

// The pause before another prefetch once all stores have failed, and the time for which a store
// whose record is wrong or lost is asked only after those that are up.
constexpr Millis retry_interval{5000};

// Notes in the slot which stores have a wrong or lost record, and whether all stores have failed.
void note_records(RemoteState &remote, const StoreAnswers &answers)
{
    remote.all_failed = answers.giver < 0;
    bool needs_pause = remote.all_failed;
    for (int index = 0; index < max_stores; ++index) {
        const std::optional<StoreAnswer> &answer = answers.of[index];
        if (answer && answer->status >= RangeStatus::mismatch) {
            remote.without_record |= 1 << index;
            needs_pause = true;
        } else if (answer && answer->status <= RangeStatus::exhausted) {
            remote.without_record &= ~(1 << index);
        }
    }
    if (needs_pause)
        remote.retry_at = uptime() + retry_interval;
}

void take_in(SegmentSlot &slot, const FetchOrder &order, int64 size, int giver, const Range &range)
{
    Assert(slot.header.is_locked_to_write() && slot.generation == order.generation);
    RemoteState &remote = slot.remote;

    // A range that another fetch has overtaken is dropped, or the values would not rise.
    if (range.first <= remote.highest())
        return;
    remote.received[giver] = range.last();
    if (slot.ranges.append(range, 0)) {
        slot.range_size = static_cast<int32>(
            std::max({size, order.attachment.stripe, std::min(range.count, order.max_size)}));
        slot.refilled_at = uptime();
        ++slot.refills;
    }
}

FetchFailure summarize(const StoreAnswers &answers, const Attachment &attachment, Oid relid)
{
    FetchFailure failure{RangeStatus::ok, nullptr, nullptr, 0};
    for (int index = 0; index < attachment.store_count; ++index) {
        const std::optional<StoreAnswer> &answer = answers.of[index];
        if (!answer || answer->status == RangeStatus::ok)
            continue;
        if (answer->status == RangeStatus::exhausted)
            failure.reached = std::max(failure.reached, answer->range.first);
        const char *line = psprintf("Server \"%s\": %s.", NameStr(attachment.stores[index].server),
                                    answer->failure.error);
        failure.details =
            failure.details == nullptr ? line : psprintf("%s\n%s", failure.details, line);
        if (answer->status > failure.status ||
            (answer->status == failure.status && answer->failure.remedy[0] != '\0')) {
            failure.status = answer->status;
            failure.hint = hint_for(*answer, attachment, index, relid);
        }
    }
    return failure;
}

} // namespace

void FetchOrder::aim_at(Oid relid, int index)
{
    const bool is_in_first_block = index < first_block_size;
    key = is_in_first_block ? slot_key(relid) : index;
    index_in_first_block = is_in_first_block ? index : 0;
}

int FetchOrder::index() const
{
    return OidIsValid(database_of(key)) ? index_in_first_block : static_cast<int>(key);
}

// Once `key` holds the index, index_in_first_block is free to hold the marks.
void FetchOrder::add_mark(Mark mark)
{
    if (OidIsValid(database_of(key)))
        key = std::exchange(index_in_first_block, 0);
    index_in_first_block |= mark;
}

bool FetchOrder::has_mark(Mark mark) const
{
    return !OidIsValid(database_of(key)) && (index_in_first_block & mark) != 0;
}

// The generation also changes when the slot passes to another sequence, so the key needs no check.
SegmentSlot *FetchOrder::lock_slot() const
{
    SegmentSlot &slot = SlotDirectory::lock_at(index(), LW_EXCLUSIVE).slot;
    if (slot.generation == generation)
        return &slot;
    slot.header.unlock();
    return nullptr;
}

FetchFailure fetch_into_slot(const FetchOrder &order, Oid relid, LatchDeadline &deadline)
{
    const Attachment &attachment = order.attachment;
    const Fetcher fetcher = OidIsValid(relid) ? Fetcher::backend : Fetcher::worker;
    SegmentSlot *slot = order.lock_slot();
    if (slot == nullptr)
        return {};
    const RangeWanted wanted{
        next_range_size(slot->range_size, elapsed_since(slot->refilled_at), order.max_size),
        order.least,
        order.max_size,
        order.max_value,
        order.has_mark(FetchOrder::dated),
        slot->remote};
    slot->header.unlock();

    const StoreAnswers answers = ask_stores(attachment, wanted, fetcher, deadline);
    const bool is_served = answers.giver >= 0;
    slot = order.lock_slot();
    if (slot != nullptr) {
        slot->remote.prefetch = RemoteState::Prefetch::idle;
        note_records(slot->remote, answers);
        if (is_served)
            take_in(*slot, order, wanted.size, answers.giver, answers.of[answers.giver]->range);
        slot->header.unlock();
    }
    if (deadline.is_interrupted() || (fetcher == Fetcher::worker && !answers.has_asked))
        return {};

    const FetchFailure failure = summarize(answers, attachment, relid);
    if (failure.status > RangeStatus::exhausted && (is_served || fetcher == Fetcher::worker))
        ereport(fetcher == Fetcher::worker ? WARNING : LOG, errcode(sqlstate_for(failure.status)),
                errmsg("a store could not give a range of key \"%s\"", attachment.key),
                errdetail("%s", failure.details), errhint("%s", failure.hint), errhidestmt(true));
    if (is_served && fetcher == Fetcher::worker)
        check_space(attachment.stores[answers.giver], deadline);
    return is_served ? FetchFailure{} : failure;
}

} // namespace snowflake
