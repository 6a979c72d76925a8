#include "segment/remote/fetch.h"

#include <tuple>

#include "pg/clock.h"
#include "stores/access.h"

namespace snowflake
{
namespace
{

// The prefetch worker has other sequences to see to, so it asks each store once and waits out no
// long pause. The worker keeps its connections open, while a backend closes its own after each
// call.
enum class Fetcher { backend, worker };

struct StoreAnswers {
    bool has_asked = false;
    int giver = -1; // the store that gave a range

    // The last answer of each store that was asked. If no store gave a range, each store that was
    // not asked has its last failure from the health table, or the reason why it was not asked.
    std::array<std::optional<StoreAnswer>, max_stores> of;
};

// From the store that is asked first to the one that is asked last.
enum class Preference { up, lacks_record, has_untried_address, down };

Preference preference_of(const StoreHealth &health, bool lacks_record)
{
    if (health.is_down())
        return health.fault == StoreFault::address ? Preference::has_untried_address
                                                   : Preference::down;
    return lacks_record ? Preference::lacks_record : Preference::up;
}

// One fetch's way through the stores. An error during a call on one is held in the deadline.
class Round
{
public:
    Round(const FetchOrder &order, int64 size, const RemoteState &remote, Fetcher fetcher,
          LatchDeadline &deadline)
        : order_(order), size_(size), remote_(remote), fetcher_(fetcher), deadline_(deadline)
    {
    }

    StoreAnswers run()
    {
        while (answers_.giver < 0 && !has_found_later_period_ &&
               deadline_.remaining() > Millis{0}) {
            const Choice choice = choose();
            if (choice.index < 0)
                break;
            if (choice.pause > Millis{0})
                deadline_.wait(-1, 0, choice.pause);
            else if (fetcher_ == Fetcher::worker)
                ask(choice);
            else
                ask_with_permit(choice);
        }
        if (answers_.giver < 0)
            recall_failures();
        return answers_;
    }

private:
    struct Choice {
        int index = -1;
        Millis pause{}; // before it may be asked
        bool has_others = false;
    };

    // A store gets one chance in each fetch, and another process's failed call since the fetch
    // began counts as that chance. A backend asks the store again while it may be about to recover,
    // or once another process has found that it works.
    bool is_candidate(int index, const StoreHealth &health, Uptime now) const
    {
        const std::optional<StoreAnswer> &answer = answers_.of[index];
        if (!attachment_.stores[index].is_usable() ||
            (answer && answer->failure.fault == StoreFault::none))
            return false;
        if (fetcher_ == Fetcher::worker)
            return !answer && health.retry_at <= now + first_retry_pause;
        const bool has_had_chance = answer || (health.is_down() && health.failed_at >= began_);
        return !has_had_chance || !health.is_down() ||
               health.may_recover(now, store_settings.draw_timeout());
    }

    // Of the stores that are up, the one whose stripe comes next is first, so they take turns. Of
    // the others, it is the one that failed longest ago.
    Choice choose() const
    {
        const Uptime now = uptime();
        const int next = attachment_.stripes(0).owner_after(remote_.highest());
        Choice choice;
        std::tuple<Preference, Uptime, Uptime> best;
        for (int turn = 0; turn < attachment_.store_count; ++turn) {
            const int index = (next + turn) % attachment_.store_count;
            const StoreHealth health = health_table->health(attachment_.stores[index].id());
            if (!is_candidate(index, health, now))
                continue;

            const bool lacks_record = remote_.lacks_record(index) && now < remote_.retry_at;
            const std::tuple rank{preference_of(health, lacks_record),
                                  std::max(health.retry_at, now), health.failed_at};
            choice.has_others = choice.index >= 0;
            if (choice.index < 0 || rank < best) {
                best = rank;
                choice.index = index;
                choice.pause = std::chrono::ceil<Millis>(std::get<1>(rank) - now);
            }
        }
        return choice;
    }

    void ask(const Choice &choice)
    {
        const int index = choice.index;
        const RangeRequest request{attachment_.stripes(index),
                                   size_,
                                   order_.least,
                                   remote_.highest(),
                                   remote_.received[index],
                                   order_.max_value,
                                   order_.max_size,
                                   order_.is_dated};
        answers_.has_asked = true;
        deadline_.set_has_other_store(choice.has_others);
        const StoreAnswer answer = call_store(attachment_.stores[index], [&](Store &store) {
            return fetch_range(store, attachment_.key, request, deadline_);
        });

        // If a further attempt has only run out of time, the earlier failure says more, and is
        // kept.
        if (!answers_.of[index] || answer.status != RangeStatus::unreachable ||
            answer.failure.fault != StoreFault::none || deadline_.remaining() > Millis{0})
            answers_.of[index] = answer;
        if (answer.status == RangeStatus::ok)
            answers_.giver = index;
        has_found_later_period_ = order_.is_dated && answer.status == RangeStatus::exhausted &&
                                  answer.range.first > order_.max_value;
    }

    // A backend must not fail only because the queue for a working store is long, so the store's
    // last answer extends the deadline. If those ahead in the queue have found the store down, the
    // choice is made again.
    void ask_with_permit(const Choice &choice)
    {
        const StoreAddress &address = attachment_.stores[choice.index];
        const auto permit = ConnectionPermit::await(address);
        bool should_ask = true;
        if (permit.had_to_wait()) {
            const StoreHealth health = health_table->health(address.id());
            deadline_.extend_to(health.answered_at + store_settings.draw_timeout());
            should_ask = !health.is_down() || is_still_best(choice);
        }
        if (should_ask && deadline_.remaining() > Millis{0})
            ask(choice);
        permit.give_back();
    }

    bool is_still_best(const Choice &choice) const
    {
        const Choice again = choose();
        return again.index == choice.index && again.pause <= Millis{0};
    }

    // Gives each store that was not asked an answer, so that the error has a line for every store.
    void recall_failures()
    {
        for (int index = 0; index < attachment_.store_count; ++index) {
            const StoreAddress &address = attachment_.stores[index];
            if (answers_.of[index])
                continue;
            const StoreReport report = health_table->report(address.id());
            StoreFailure failure{StoreFault::none, "no time was left to ask it", ""};
            if (!address.is_usable())
                failure.error = "the foreign server cannot be used";
            else if (report.health.is_down())
                failure = {report.health.fault, pstrdup(report.error), pstrdup(report.remedy)};
            answers_.of[index] = {status_for(failure.fault), {}, failure};
        }
    }

    const FetchOrder &order_;
    const Attachment &attachment_ = order_.attachment;
    const int64 size_;
    const RemoteState &remote_;
    const Fetcher fetcher_;
    LatchDeadline &deadline_;
    const Uptime began_ = uptime();
    StoreAnswers answers_;
    bool has_found_later_period_ = false;
};

static_assert(std::is_trivially_destructible_v<Round>);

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

void take_in(CacheSlot &slot, const FetchOrder &order, int64 size, int giver, const Range &range)
{
    Assert(slot.header.is_locked_to_write() && slot.generation == order.generation);
    RemoteState &remote = slot.remote;

    // A range that another fetch has overtaken is dropped, or the values would not rise.
    if (range.first <= remote.highest())
        return;
    if (const Stripes stripes = order.attachment.stripes(giver);
        remote.is_on_track &&
        stripes.owned_up_to(range.first - 1) > stripes.owned_up_to(remote.highest()))
        remote.has_gap = true;
    remote.is_on_track = true;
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

// The generation also changes when the slot passes to another sequence, so the key needs no check.
CacheSlot *FetchOrder::lock_slot() const
{
    CacheSlot &slot = sequence_cache->lock_at(slot_index, LW_EXCLUSIVE).second;
    if (slot.generation == generation)
        return &slot;
    slot.header.unlock();
    return nullptr;
}

FetchFailure fetch_into_slot(const FetchOrder &order, Oid relid, LatchDeadline &deadline)
{
    const Attachment &attachment = order.attachment;
    const Fetcher fetcher = OidIsValid(relid) ? Fetcher::backend : Fetcher::worker;
    CacheSlot *slot = order.lock_slot();
    if (slot == nullptr)
        return {};
    const int64 size =
        next_range_size(slot->range_size, elapsed_since(slot->refilled_at), order.max_size);
    const RemoteState remote = slot->remote;
    slot->header.unlock();

    const StoreAnswers answers = Round(order, size, remote, fetcher, deadline).run();
    const bool is_served = answers.giver >= 0;
    slot = order.lock_slot();
    if (slot != nullptr) {
        slot->remote.prefetch = RemoteState::Prefetch::idle;
        note_records(slot->remote, answers);
        if (is_served)
            take_in(*slot, order, size, answers.giver, answers.of[answers.giver]->range);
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
