#include "core/range_protocol.h"

#include "core/range_policy.h"
#include "core/record_text.h"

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

// Reads the record's last value (none if it is absent), lets `change` raise it, and swaps it in,
// all over again if another client was faster.
template <typename Change>
RangeReply update(Store &store, const std::string &key, const Stripes &stripes, Deadline &deadline,
                  Change change)
{
    const std::string path = "ranges/" + key;
    do {
        const Reply found = store.read(path, deadline);
        if (found.status != Reply::Status::ok)
            return {RangeStatus::unreachable, {}, found.error};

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
            return {RangeStatus::unreachable, {}, swapped.error};
    } while (deadline.remaining() > Millis{0});
    return {RangeStatus::unreachable, {}, "other clients kept changing the record"};
}

} // namespace

RangeReply check_range_store(Store &store, const std::string &key, const Stripes &stripes,
                             bool allow_unsafe, Deadline &deadline)
{
    return update(store, key, stripes, deadline, [&](std::optional<int64_t> & /*last*/) {
        if (!allow_unsafe) {
            const Reply durability = store.check_durability(deadline);
            if (durability.status != Reply::Status::ok)
                return RangeReply{RangeStatus::unsafe, {}, durability.error};
        }
        return RangeReply{RangeStatus::ok, {}, {}};
    });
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
        if (left < request.least)
            return {RangeStatus::exhausted, {}, "it has too few values left below MAXVALUE"};

        const int64_t size = std::max(share_of(left, request.size), request.least);
        const Range range = stripes.range_after(taken, size, request.max);
        last = range.last();
        return {RangeStatus::ok, range, {}};
    });
}

} // namespace snowflake
