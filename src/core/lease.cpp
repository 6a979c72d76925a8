#include "core/lease.h"

#include "core/text.h"

namespace snowflake
{
namespace
{

// The longest that one step searches. A large pool on a distant store takes longer, and the caller
// must see to reloads and report its state meanwhile.
constexpr Millis search_time{3000};

std::string worker_key(int64_t worker)
{
    return "workers/" + std::to_string(worker);
}

std::string owner_key(const std::string &owner)
{
    return "owners/" + owner;
}

std::string as_key_name(std::string name)
{
    for (char &c : name) {
        if (key_characters.find(c) == std::string_view::npos)
            c = '_';
    }
    return name;
}

} // namespace

std::optional<WorkerPool> WorkerPool::parse(std::string_view text)
{
    WorkerPool pool;
    int64_t lowest = 0;
    for (size_t index = 0; index < max_spans; ++index) {
        const auto first = parse_integer(trim(take_until(text, "-,")), lowest, max_id);
        if (!first)
            return std::nullopt;
        const auto last = take_one_of(text, "-")
                              ? parse_integer(trim(take_until(text, ",")), *first, max_id)
                              : first;
        if (!last)
            return std::nullopt;

        pool.spans_[index] = {*first, *last - *first + 1};
        lowest = *last + 1;
        if (!take_one_of(text, ","))
            return pool;
    }
    return std::nullopt;
}

WorkerPool WorkerPool::in_datacenter(int64_t datacenter) const
{
    WorkerPool pool = *this;
    for (Span &span : pool.spans_) {
        span.count = std::clamp<int64_t>(machines_per_datacenter - span.first, 0, span.count);
        span.first += datacenter * machines_per_datacenter;
    }
    return pool;
}

WorkerPool WorkerPool::without(int64_t id) const
{
    WorkerPool pool;
    size_t used = 0;
    for (size_t index = 0; index < max_spans; ++index) {
        const auto [first, count] = spans_[index];
        if (id < first || id >= first + count) {
            pool.spans_[used++] = {first, count};
        } else {
            pool.spans_[used++] = {first, id - first};
            pool.spans_[used++] = {id + 1, first + count - id - 1};
        }
    }
    return contains(id) ? pool : *this;
}

int64_t WorkerPool::size() const
{
    int64_t size = 0;
    for (const Span &span : spans_)
        size += span.count;
    return size;
}

int64_t WorkerPool::at(int64_t index) const
{
    const Span *span = spans_.data();
    for (; index >= span->count; ++span)
        index -= span->count;
    return span->first + index;
}

bool WorkerPool::contains(int64_t id) const
{
    return std::any_of(spans_.begin(), spans_.end(), [id](const Span &span) {
        return id >= span.first && id - span.first < span.count;
    });
}

struct LeaseKeeper::WorkerRecord {
    std::optional<Record> stored; // none if the id has never been used

    // A record that cannot be understood blocks its id for good.
    UnixTime window_end() const
    {
        constexpr int64_t never = to_unix_ms(distant_future);
        return from_unix_ms(stored ? record_number(stored->value, "ceiling", never).value_or(never)
                                   : 0);
    }

    bool has(std::string_view name, std::string_view value) const
    {
        return stored && record_field(stored->value, name) == value;
    }

    // A record with our token and no readable end is not ours. Its window_end() is endless, and a
    // renewal would take that for the end of its own window.
    bool is_held_with(std::string_view token) const
    {
        return has("token", token) && window_end() < distant_future;
    }
};

LeaseKeeper::LeaseKeeper(Store &store, Clock &clock, std::string owner, const WorkerPool &pool,
                         bool reuse, uint64_t seed)
    : store_(store), clock_(clock), owner_(as_key_name(std::move(owner))), pool_(pool),
      reuse_(reuse), random_(seed)
{
}

Millis LeaseKeeper::step(const LeaseTerms &terms, UnixTime issued, Deadline &deadline)
{
    using std::chrono::ceil;
    terms_ = terms;
    if (const Uptime uptime = clock_.monotonic(); uptime < retry_at_)
        return ceil<Millis>(retry_at_ - uptime);

    // The record is also rewritten while its window stands still, to show that it is held.
    const auto until_renewal = [&] {
        const Millis half = terms_.window / 2;
        return std::min(lease_->end - half - std::max(clock_.wall(), issued),
                        ceil<Millis>(written_at_ + half - clock_.monotonic()));
    };

    if (holding_ && trouble_ == Trouble::none && until_renewal() > Millis{0})
        return until_renewal();

    ++turns_;
    Outcome outcome = holding_ ? renew(issued, deadline) : Outcome::try_another;
    if (outcome == Outcome::try_another)
        outcome = acquire(deadline);
    if (outcome == Outcome::go_on)
        return Millis{0};
    if (outcome == Outcome::failed) {
        const Millis pause = retry_pause(++failures_, random_());
        retry_at_ = clock_.monotonic() + pause;
        return pause;
    }
    trouble_ = Trouble::none;
    failures_ = 0;
    return std::max(until_renewal(), Millis{0});
}

void LeaseKeeper::release(Deadline &deadline)
{
    if (holding_) {
        const auto found = read(lease_->worker, deadline);
        if (found && found->is_held_with(token_))
            write(lease_->worker, *found, found->window_end(), true, deadline);
    }
    holding_ = false;
    lease_.reset();
}

// While the record carries this claim's token, nobody else has been granted a window, so the
// lease keeps its beginning. That holds too if the reply to an earlier renewal was lost.
LeaseKeeper::Outcome LeaseKeeper::renew(UnixTime issued, Deadline &deadline)
{
    // A conflict can come from an earlier write of ours that has only now landed, so the token
    // decides whether the id is lost.
    for (;;) {
        const auto found = read(lease_->worker, deadline);
        if (!found)
            return Outcome::failed;

        holding_ = found->is_held_with(token_);
        if (!holding_)
            return Outcome::try_another;

        const UnixTime end = std::max(
            {found->window_end(), lease_->end, std::max(clock_.wall(), issued) + terms_.window});
        const Outcome outcome = write(lease_->worker, *found, end, false, deadline);
        if (outcome == Outcome::done)
            lease_->end = end;
        if (outcome != Outcome::try_another)
            return outcome;
    }
}

LeaseKeeper::Outcome LeaseKeeper::acquire(Deadline &deadline)
{
    Outcome outcome = reuse_ ? acquire_preferred(deadline) : repeat_claim(deadline);
    if (outcome == Outcome::try_another && !reuse_)
        outcome = skip_used_ids(deadline);
    if (outcome == Outcome::try_another)
        outcome = search_pool(deadline);
    if (outcome == Outcome::failed || outcome == Outcome::go_on)
        return outcome;

    // Without reuse, no id that the search has passed can become free again.
    if (reuse_ || outcome == Outcome::done)
        search_ = {};
    if (outcome == Outcome::try_another)
        return fail_for_lack_of_ids(Trouble::pool_used_up, "all " + std::to_string(pool_.size()));

    preferred_.reset();
    sightings_.clear();
    if (reuse_)
        remember_worker(deadline);
    return outcome;
}

// Tries the id that this server held before it started, or whose claim got no answer. A keeper does
// not go back to an id that it has lost, or two servers of one name would fight over that id.
LeaseKeeper::Outcome LeaseKeeper::acquire_preferred(Deadline &deadline)
{
    if (!looked_for_last_id_) {
        const Reply reply = store_.read(owner_key(owner_), deadline);
        if (reply.status != Reply::Status::ok)
            return fail(Trouble::store_failed, reply);
        if (reply.record)
            preferred_ = record_number(reply.record->value, "worker");
        looked_for_last_id_ = true;
    }
    if (!preferred_ || !pool_.contains(*preferred_))
        return Outcome::try_another;

    const auto found = read(*preferred_, deadline);
    if (!found)
        return Outcome::failed;
    if (found->has("owner", owner_) && within_reach(*found))
        return claim(*preferred_, *found, deadline);
    return Outcome::try_another;
}

// Repeats a claim that got no answer. Without reuse, a store that takes writes and does not
// acknowledge them would otherwise use up an id with each attempt. While the record has that
// claim's token, nobody has had a window of the id.
LeaseKeeper::Outcome LeaseKeeper::repeat_claim(Deadline &deadline)
{
    if (!preferred_)
        return Outcome::try_another;
    const auto found = read(*preferred_, deadline);
    if (!found)
        return Outcome::failed;
    if (!found->is_held_with(token_))
        return Outcome::try_another;

    const UnixTime end = std::max(found->window_end(), clock_.wall() + terms_.window);
    const Outcome outcome = write(*preferred_, *found, end, false, deadline);
    if (outcome == Outcome::done) {
        lease_ = {*preferred_, WorkerRecord{}.window_end(), end};
        holding_ = true;
    }
    return outcome;
}

// Ids are used up from the start of the pool, so bisection finds where the search should begin.
LeaseKeeper::Outcome LeaseKeeper::skip_used_ids(Deadline &deadline)
{
    if (search_.start)
        return Outcome::try_another;

    int64_t low = 0, high = pool_.size();
    while (low < high) {
        const int64_t middle = low + (high - low) / 2;
        const auto found = read(pool_.at(middle), deadline);
        if (!found)
            return Outcome::failed;
        if (found->stored)
            low = middle + 1;
        else
            high = middle;
    }
    search_.start = low;
    return Outcome::try_another;
}

// Takes the first id whose window can begin at once. If there is none, takes an id that was
// released or seems abandoned. The window of such an id begins ahead of the clock, so the one that
// begins first is best.
LeaseKeeper::Outcome LeaseKeeper::search_pool(Deadline &deadline)
{
    const Uptime began = clock_.monotonic();
    for (const int64_t size = pool_.size(); search_.passed < size; ++search_.passed) {
        if (clock_.monotonic() - began >= search_time) {
            fail_for_lack_of_ids(Trouble::searching,
                                 "the search goes on, but " + std::to_string(search_.passed));
            return Outcome::go_on;
        }
        const int64_t worker = pool_.at((search_.start.value_or(0) + search_.passed) % size);
        const auto found = read(worker, deadline);
        if (!found)
            return Outcome::failed;

        if (!found->stored || (reuse_ && found->window_end() <= clock_.wall())) {
            if (const Outcome outcome = claim(worker, *found, deadline);
                outcome != Outcome::try_another)
                return outcome;
        } else if (reuse_ && (has_stalled(worker, *found->stored) || found->has("released", "1")) &&
                   within_reach(*found) &&
                   (!search_.fallback || found->window_end() < search_.fallback->window_end)) {
            search_.fallback = {worker, found->window_end(), *found->stored};
        }
    }
    if (!search_.fallback)
        return Outcome::try_another;
    return claim(search_.fallback->worker, {search_.fallback->record}, deadline);
}

LeaseKeeper::Outcome LeaseKeeper::claim(int64_t worker, const WorkerRecord &found,
                                        Deadline &deadline)
{
    token_ = std::to_string(random_());
    const UnixTime end = std::max(found.window_end(), clock_.wall()) + terms_.window;
    const Outcome outcome = write(worker, found, end, false, deadline);
    if (outcome == Outcome::failed)
        preferred_ = worker;
    if (outcome == Outcome::done) {
        lease_ = {worker, found.window_end(), end};
        holding_ = true;
    }
    return outcome;
}

// Records the id under the owner's name, for acquire_preferred() after a restart. If this fails,
// the server may only come back with another id.
void LeaseKeeper::remember_worker(Deadline &deadline)
{
    const std::string key = owner_key(owner_);
    const std::string value = make_record("worker=" + std::to_string(lease_->worker));
    const Reply found = store_.read(key, deadline);
    if (found.status == Reply::Status::ok && (!found.record || found.record->value != value))
        store_.swap(key, found.record, value, deadline);
}

std::optional<LeaseKeeper::WorkerRecord> LeaseKeeper::read(int64_t worker, Deadline &deadline)
{
    const Reply reply = store_.read(worker_key(worker), deadline);
    if (reply.status == Reply::Status::ok)
        return WorkerRecord{reply.record};
    fail(Trouble::store_failed, reply);
    return std::nullopt;
}

LeaseKeeper::Outcome LeaseKeeper::write(int64_t worker, const WorkerRecord &found,
                                        UnixTime window_end, bool released, Deadline &deadline)
{
    const int64_t serial =
        found.stored ? record_number(found.stored->value, "serial", INT64_MAX - 1).value_or(0) : 0;
    const std::string value = make_record("owner=" + owner_ + " token=" + token_ +
                                          " ceiling=" + std::to_string(to_unix_ms(window_end)) +
                                          " serial=" + std::to_string(serial + 1) +
                                          " released=" + (released ? "1" : "0"));

    const Reply reply = store_.swap(worker_key(worker), found.stored, value, deadline);
    if (reply.status == Reply::Status::failed)
        return fail(Trouble::store_failed, reply);
    if (reply.status == Reply::Status::conflict)
        return Outcome::try_another;
    written_at_ = clock_.monotonic();
    return Outcome::done;
}

// Whether a window that begins where this record's ends can be used now, by borrowing.
bool LeaseKeeper::within_reach(const WorkerRecord &found)
{
    return found.window_end() - clock_.wall() <= terms_.max_drift;
}

// Whether the record has been unchanged for a whole window. A live holder rewrites it twice in
// each.
bool LeaseKeeper::has_stalled(int64_t worker, const Record &record)
{
    const Uptime uptime = clock_.monotonic();
    Sighting &sighting = sightings_[worker];
    if (sighting.record.version != record.version)
        sighting = {record, uptime};
    return uptime - sighting.since >= terms_.window;
}

LeaseKeeper::Outcome LeaseKeeper::fail_for_lack_of_ids(Trouble trouble, const std::string &how_many)
{
    const std::string error =
        pool_.size() == 0 ? "the pool has no machine id from 0 to 31"
                          : how_many + " worker ids of the pool " +
                                (reuse_ ? "are held, or were used further ahead than max_drift"
                                        : "have been used, and worker_reuse is off");
    return fail(trouble, {Reply::Status::failed, {}, error, StoreFault::none});
}

LeaseKeeper::Outcome LeaseKeeper::fail(Trouble trouble, Reply failure)
{
    trouble_ = trouble;
    failure_ = std::move(failure);
    return Outcome::failed;
}

} // namespace snowflake
