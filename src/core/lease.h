// Leasing a worker id, as a window of ID time.
//
// The store keeps one permanent record for each worker id, with the end of its last window in the
// field "ceiling". Whoever swaps that from H up to H' may issue the ticks that start in [H, H').
// Windows cannot overlap, so no pause or clock skew can make two holders issue the same ID.
// Everything else here, such as guessing which id is free, only decides who can make progress.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <random>
#include <string>
#include <string_view>

#include "core/clock.h"
#include "core/store.h"

namespace snowflake
{

// The worker ids that a server may lease, written as "0-1023" or "0-15, 32, 40-47".
class WorkerPool
{
public:
    static constexpr size_t max_spans = 32;
    static constexpr int64_t max_id = INT32_MAX;

    // In every preset that splits the worker id into a datacenter and a machine, a datacenter has
    // this many machines. Leases are recorded under the whole worker id, so servers with and
    // without a datacenter can share a store.
    static constexpr int64_t machines_per_datacenter = 32;

    // The spans must rise and not overlap.
    static std::optional<WorkerPool> parse(std::string_view text);

    // Reads the pool as machine ids, and gives their worker ids in `datacenter`. Machine ids that
    // are too high for a datacenter are dropped.
    WorkerPool in_datacenter(int64_t datacenter) const;

    // The pool less one id. That can split a span, and a pool has room for only one such split.
    WorkerPool without(int64_t id) const;

    int64_t size() const;
    int64_t at(int64_t index) const;
    bool contains(int64_t id) const;
    bool operator==(const WorkerPool &other) const { return spans_ == other.spans_; }

private:
    struct Span {
        int64_t first;
        int64_t count;

        bool operator==(const Span &other) const
        {
            return first == other.first && count == other.count;
        }
    };

    std::array<Span, max_spans + 1> spans_{}; // one is for without(); the unused ones are empty
};

struct Lease {
    int64_t worker;
    UnixTime begin;
    UnixTime end; // exclusive
};

struct LeaseTerms {
    Millis window;
    Millis max_drift;
};

class LeaseKeeper
{
public:
    enum class Trouble { none, store_failed, pool_used_up, searching };

    // `owner` names the server across restarts. Without `reuse`, only an id that has never been
    // leased is taken. `seed` must differ between any two keepers.
    LeaseKeeper(Store &store, Clock &clock, std::string owner, const WorkerPool &pool, bool reuse,
                uint64_t seed);

    // Takes or renews the lease if that is due. `issued` is the latest time that IDs have needed,
    // which can be ahead of the clock, and a renewal reaches past it. Returns how long the next
    // call can wait.
    Millis step(const LeaseTerms &terms, UnixTime issued, Deadline &deadline);

    // Gives up the lease, and tells other servers that they need not wait for its renewal.
    void release(Deadline &deadline);

    // A lease stays valid to the end of its window, even once another server has taken the id.
    const std::optional<Lease> &lease() const { return lease_; }
    Trouble trouble() const { return trouble_; }

    // The reason for trouble(), or for the last trouble if there is none now.
    const Reply &failure() const { return failure_; }

    // How many steps have called the store, so that a caller can tell whether the last one did.
    int64_t turns() const { return turns_; }

private:
    struct WorkerRecord;

    // Another holder's record, and since when it has been seen unchanged.
    struct Sighting {
        Record record;
        Uptime since;
    };
    struct Candidate {
        int64_t worker;
        UnixTime window_end;
        Record record;
    };

    // One pass over the pool, which can take several steps.
    struct Search {
        std::optional<int64_t> start; // an index of the pool
        int64_t passed = 0;
        std::optional<Candidate> fallback; // the best id so far that seems abandoned
    };

    enum class Outcome {
        done,
        try_another, // this id, or this way to find one, gives no lease
        go_on,       // the search has used up this step's time, and goes on in the next
        failed,      // trouble_ and failure_ say why
    };

    Outcome renew(UnixTime issued, Deadline &deadline);
    Outcome acquire(Deadline &deadline);
    Outcome acquire_preferred(Deadline &deadline);
    Outcome repeat_claim(Deadline &deadline);
    Outcome skip_used_ids(Deadline &deadline);
    Outcome search_pool(Deadline &deadline);
    Outcome claim(int64_t worker, const WorkerRecord &found, Deadline &deadline);
    void remember_worker(Deadline &deadline);

    std::optional<WorkerRecord> read(int64_t worker, Deadline &deadline);
    Outcome write(int64_t worker, const WorkerRecord &found, UnixTime window_end, bool released,
                  Deadline &deadline);
    bool within_reach(const WorkerRecord &found);
    bool has_stalled(int64_t worker, const Record &record);
    Outcome fail_for_lack_of_ids(Trouble trouble, const std::string &how_many);
    Outcome fail(Trouble trouble, Reply failure);

    Store &store_;
    Clock &clock_;
    const std::string owner_;
    const WorkerPool pool_;
    const bool reuse_;
    std::mt19937_64 random_;
    LeaseTerms terms_{};

    std::optional<Lease> lease_;
    bool holding_ = false; // as far as is known, the record of lease_ still carries token_
    std::string token_;    // new for each claim
    Uptime written_at_{};
    Uptime retry_at_{};
    int failures_ = 0; // since the last success
    int64_t turns_ = 0;

    bool looked_for_last_id_ = false;
    std::optional<int64_t> preferred_; // the id held before a restart, or of an unanswered claim
    Search search_;
    std::map<int64_t, Sighting> sightings_;

    Trouble trouble_ = Trouble::none;
    Reply failure_;
};

} // namespace snowflake
