#include <tuple>

#include "segment/remote/store_choice.h"

#include "pg/system_clock.h"
#include "stores/settings.h"

namespace snowflake
{
namespace
{

// From the store that is asked first to the one that is asked last.
enum class Standing { up, lacks_record, has_untried_address, down };

Standing standing_of(const StoreHealth &health, bool lacks_record)
{
    if (health.is_down())
        return health.fault == StoreFault::address ? Standing::has_untried_address : Standing::down;
    return lacks_record ? Standing::lacks_record : Standing::up;
}

// One fetch's way through the stores.
class Round
{
public:
    Round(const Attachment &attachment, const RangeWanted &wanted, Fetcher fetcher,
          LatchDeadline &deadline)
        : attachment_(attachment), wanted_(wanted), fetcher_(fetcher), deadline_(deadline)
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
        const RemoteState &remote = wanted_.remote;
        const Uptime now = uptime();
        const int next = attachment_.stripes(0).owner_after(remote.highest());
        Choice choice;
        std::tuple<Standing, Uptime, Uptime> best;
        for (int turn = 0; turn < attachment_.store_count; ++turn) {
            const int index = (next + turn) % attachment_.store_count;
            const StoreHealth health = health_table->health(attachment_.stores[index].id());
            if (!is_candidate(index, health, now))
                continue;

            const bool lacks_record = remote.lacks_record(index) && now < remote.retry_at;
            const std::tuple rank{standing_of(health, lacks_record), std::max(health.retry_at, now),
                                  health.failed_at};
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
        const RemoteState &remote = wanted_.remote;
        const RangeRequest request{
            attachment_.stripes(index), wanted_.size,      wanted_.least,    remote.highest(),
            remote.received[index],     wanted_.max_value, wanted_.max_size, wanted_.is_dated};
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
        has_found_later_period_ = wanted_.is_dated && answer.status == RangeStatus::exhausted &&
                                  answer.range.first > wanted_.max_value;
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

    const Attachment &attachment_;
    const RangeWanted &wanted_;
    const Fetcher fetcher_;
    LatchDeadline &deadline_;
    const Uptime began_ = uptime();
    StoreAnswers answers_;
    bool has_found_later_period_ = false;
};

static_assert(std::is_trivially_destructible_v<Round>);

} // namespace

StoreAnswers ask_stores(const Attachment &attachment, const RangeWanted &wanted, Fetcher fetcher,
                        LatchDeadline &deadline)
{
    return Round(attachment, wanted, fetcher, deadline).run();
}

} // namespace snowflake
