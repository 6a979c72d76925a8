#include "core/range_protocol.h"

#include <random>

namespace snowflake
{
namespace
{

using std::to_string;

std::string describe(const Stripes &stripes)
{
    return "index=" + to_string(stripes.index) + " count=" + to_string(stripes.count) +
           " stripe=" + to_string(stripes.width);
}

std::optional<int64_t> last_value_in(const Record &record, const Stripes &stripes)
{
    if (record_number(record.value, "index") != stripes.index ||
        record_number(record.value, "count") != stripes.count ||
        record_number(record.value, "stripe") != stripes.width)
        return std::nullopt;
    return record_number(record.value, "last");
}

std::string record_key(const std::string &key)
{
    return "ranges/" + key;
}

RangeReply failure_of(const Reply &reply)
{
    return {status_for(reply.fault), {}, reply.error, reply.fault, reply.remedy};
}

// Clients that have lost a race would otherwise meet again in the next.
void pause_after_conflict(int conflicts, Deadline &deadline)
{
    const unsigned longest = 2U << std::min(conflicts, 4);
    deadline.wait(-1, 0, Millis{std::random_device{}() % longest});
}

// Reads the record's last value (none if the record is absent), lets `change` raise it, and swaps
// the result in. Starts again if another client has changed the record in between.
template <typename Change>
RangeReply update(Store &store, const std::string &key, const Stripes &stripes, Deadline &deadline,
                  Change change)
{
    const std::string path = record_key(key);
    for (int conflicts = 0;; ++conflicts) {
        const Reply found = store.read(path, deadline);
        if (found.status != Reply::Status::ok)
            return failure_of(found);

        const auto before = found.record ? last_value_in(*found.record, stripes) : std::nullopt;
        if (found.record && !before)
            return {RangeStatus::mismatch,
                    {},
                    "the record is \"" + found.record->value.substr(0, 100) +
                        "\", but this sequence expects " + describe(stripes)};

        std::optional<int64_t> last = before;
        RangeReply reply = change(last);
        if (reply.status != RangeStatus::ok || !last || last == before)
            return reply;

        const std::string value = make_record(describe(stripes) + " last=" + to_string(*last));
        const Reply swapped = store.swap(path, found.record, value, deadline);
        if (swapped.status == Reply::Status::ok)
            return reply;
        if (swapped.status == Reply::Status::failed)
            return failure_of(swapped);

        deadline.note_lost_race();
        if (deadline.remaining() > Millis{0})
            pause_after_conflict(conflicts, deadline);
        if (deadline.remaining() <= Millis{0})
            return {RangeStatus::unreachable, {}, "other clients kept changing the record"};
    }
}

} // namespace

RangeReply check_range_store(Store &store, const std::string &key, const Stripes &stripes,
                             Deadline &deadline)
{
    return update(store, key, stripes, deadline, [](std::optional<int64_t> & /*last*/) {
        return RangeReply{RangeStatus::ok, {}, {}};
    });
}

// A conflict is as good as a success: someone's write has got through.
RangeReply probe_range_store(Store &store, const std::string &key, Deadline &deadline)
{
    Reply reply = store.read(record_key(key), deadline);
    if (const std::optional<Record> record = reply.record)
        reply = store.swap(record_key(key), record, record->value, deadline);
    return reply.status == Reply::Status::failed ? failure_of(reply)
                                                 : RangeReply{RangeStatus::ok, {}, {}};
}

RangeReply prepare_range_record(Store &store, const std::string &key, const Stripes &stripes,
                                int64_t floor, Deadline &deadline)
{
    return update(store, key, stripes, deadline, [floor](std::optional<int64_t> &last) {
        last = std::max(last.value_or(0), floor);
        return RangeReply{RangeStatus::ok, {}, {}};
    });
}

RangeReply fetch_range(Store &store, const std::string &key, const RangeRequest &request,
                       Deadline &deadline)
{
    const Stripes &stripes = request.stripes;
    int64_t wanted = request.size;
    return update(store, key, stripes, deadline, [&](std::optional<int64_t> &last) -> RangeReply {
        if (!last)
            return {RangeStatus::lost_data, {}, "the record of key \"" + key + "\" is missing"};
        if (*last < request.received)
            return {RangeStatus::lost_data,
                    {},
                    "the record of key \"" + key + "\" has gone back to " + to_string(*last) +
                        " after giving out " + to_string(request.received)};

        const int64_t taken = std::max(*last, request.floor);
        const int64_t left = stripes.owned_up_to(request.max) - stripes.owned_up_to(taken);
        if (left < std::max<int64_t>(request.least, 1))
            return {
                RangeStatus::exhausted, {taken, 1, 0}, "it has too few values left below MAXVALUE"};

        const int64_t size = std::max(share_of(left, wanted), request.least);
        Range range = stripes.range_after(taken, size, request.max);
        if (request.may_cut_stripe)
            range.count = size;
        last = range.last();
        wanted = std::max(wanted, std::min(range.count, request.greatest_size / 2) * 2);
        return {RangeStatus::ok, range, {}};
    });
}

} // namespace snowflake
