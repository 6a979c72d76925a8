// Reserving ranges in a store.
//
// A key's record holds the last value that the store has given out, and the store's place among
// the stripes. A range is the caller's only once the swap that raises that value has been
// acknowledged. If the outcome is unknown the range is left unused, which costs only a gap.
#pragma once

#include <string>

#include "core/range.h"
#include "core/store.h"

namespace snowflake
{

struct RangeRequest {
    Stripes stripes;
    int64_t size;
    int64_t least;    // a range shrinks near `max`, but never below this size
    int64_t floor;    // the range lies above this, and a record that is lower is lifted
    int64_t received; // the highest value that this store is known to have given out
    int64_t max;

    // A store gives only one range of a key in each round trip. So `size` doubles with each lost
    // race, up to this limit, until the clients ask seldom enough for all to be served.
    int64_t greatest_size = 0;

    // Whether the range may end inside a stripe. If not, it goes on to the end of its last stripe,
    // even if that takes most of the values that are left.
    bool may_cut_stripe = false;
};

// From the least serious to the most.
enum class RangeStatus {
    ok,
    exhausted,
    unreachable,
    unsafe,    // the store is refused, as StoreFault::unsafe or StoreFault::unfit
    mismatch,  // the record has other stripes, or is not a range record
    lost_data, // the record is missing, or lower than it once was
};

// For a call on a store that has failed.
constexpr RangeStatus status_for(StoreFault fault)
{
    return fault >= StoreFault::unsafe ? RangeStatus::unsafe : RangeStatus::unreachable;
}

struct RangeReply {
    RangeStatus status;
    Range range; // if exhausted, it is empty, and `first` is the last value that has been taken
    std::string error;
    StoreFault fault = StoreFault::none; // if unreachable or unsafe
    std::string remedy{};
};

// Whether the store answers, is safe, and has no record with other stripes. Writes nothing.
RangeReply check_range_store(Store &store, const std::string &key, const Stripes &stripes,
                             Deadline &deadline);

// Whether the store takes writes, which a read does not show. Writes the record back unchanged.
RangeReply probe_range_store(Store &store, const std::string &key, Deadline &deadline);

// Creates the record if it is absent, and lifts it to `floor`.
RangeReply prepare_range_record(Store &store, const std::string &key, const Stripes &stripes,
                                int64_t floor, Deadline &deadline);

RangeReply fetch_range(Store &store, const std::string &key, const RangeRequest &request,
                       Deadline &deadline);

} // namespace snowflake
