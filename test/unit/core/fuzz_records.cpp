// libFuzzer target: whatever text a store holds, nothing is granted that the record says is taken,
// and a record that cannot be understood grants nothing and is left alone.

#include <cerrno>

#include "core/lease.h"
#include "core/range_protocol.h"
#include "fakes.h"
#include "fuzzing.h"

using namespace snowflake;

namespace
{

constexpr auto npos = std::string::npos;
constexpr LeaseTerms terms{Millis{10000}, Millis{10000}};
constexpr const char *worker_key = "workers/0";
constexpr const char *range_key = "ranges/orders";

// The format read a second way, so that a fault of core/store.h cannot hide itself.
std::optional<std::string> stated_field(const std::string &record, const std::string &name)
{
    const std::string opening = " " + name + "=";
    const size_t at = record.find(opening);
    if (record.rfind("format=1 ", 0) != 0 || at == npos || at != record.rfind(opening))
        return std::nullopt;
    const size_t begin = at + opening.size();
    return record.substr(begin, record.find(' ', begin) - begin);
}

std::optional<int64_t> stated(const std::string &record, const std::string &name,
                              int64_t max = INT64_MAX)
{
    const std::string field = stated_field(record, name).value_or("");
    const size_t sign = field[0] == '-' ? 1 : 0;
    if (field.size() == sign || field.find_first_not_of("0123456789", sign) != npos)
        return std::nullopt;
    errno = 0;
    const int64_t number = std::strtoll(field.c_str(), nullptr, 10);
    return errno == 0 && number >= 0 && number <= max ? std::optional{number} : std::nullopt;
}

std::optional<UnixTime> stated_ceiling(const std::string &record)
{
    const auto unix_ms = stated(record, "ceiling", to_unix_ms(distant_future) - 1);
    return unix_ms ? std::optional{from_unix_ms(*unix_ms)} : std::nullopt;
}

struct Server {
    MemoryStore store;
    FakeClock clock;
    EndlessDeadline deadline;
    LeaseKeeper keeper;

    explicit Server(bool reuse) : keeper(store, clock, "me", *WorkerPool::parse("0"), reuse, 1) {}

    std::string record() const { return store.records.at(worker_key).value; }

    // The second step finds a renewal due, or sees that another holder has stalled.
    void run()
    {
        keeper.step(terms, distant_past, deadline);
        clock.pass(terms.window);
        keeper.step(terms, distant_past, deadline);
    }

    void require_ceiling_kept(const std::string &before) const
    {
        const auto ceiling = stated_ceiling(before);
        require(ceiling ? stated_ceiling(record()) >= ceiling : record() == before);
    }
};

void check_claim(const std::string &text, bool reuse)
{
    Server server(reuse);
    server.store.put(worker_key, text);
    server.store.put("owners/me", text);
    server.run();
    server.require_ceiling_kept(text);

    const auto ceiling = stated_ceiling(text);
    if (const auto &lease = server.keeper.lease()) {
        require(reuse && ceiling && lease->worker == 0 && lease->begin >= ceiling);
        require(lease->begin < lease->end && stated_ceiling(server.record()) == lease->end);
    } else {
        require(!reuse || !ceiling || ceiling > server.clock.now);
    }
}

// The record changes under its holder. No fuzzer would guess the token, so "$" stands for it.
void check_holder(std::string text, bool releases)
{
    Server server(true);
    server.keeper.step(terms, distant_past, server.deadline);
    const Lease held = server.keeper.lease().value();
    const std::string token = stated_field(server.record(), "token").value();
    if (const size_t at = text.find('$'); at != npos)
        text.replace(at, 1, token);
    server.store.put(worker_key, text);

    if (releases)
        server.keeper.release(server.deadline);
    else
        server.run();
    server.require_ceiling_kept(text);

    const auto &lease = server.keeper.lease();
    if (!lease || (lease->begin == held.begin && lease->end == held.end))
        return;
    const auto ceiling = stated_ceiling(text);
    require(ceiling && stated_ceiling(server.record()) == lease->end);
    require(stated_field(text, "token") == token ? lease->begin == held.begin
                                                 : lease->begin >= ceiling);
}

// Readers ignore names that they do not know, so the record can choose the request too.
RangeRequest request_in(const std::string &text)
{
    const auto choice = [&](const char *name, int64_t min, int64_t max, int64_t otherwise) {
        return std::clamp(stated(text, name).value_or(otherwise), min, max);
    };
    const auto count = static_cast<int>(choice("count", 1, max_stores, 1));
    return {{static_cast<int>(choice("index", 0, count - 1, 0)), count,
             choice("stripe", 1, max_stripe, 100)},
            choice("size", 1, INT32_MAX, 16),
            choice("least", 1, INT32_MAX, 1),
            choice("floor", 0, INT64_MAX, 0),
            choice("received", 0, INT64_MAX, 0),
            choice("max", 1, INT64_MAX, INT64_MAX)};
}

void check_range(const std::string &text)
{
    const RangeRequest request = request_in(text);
    const Stripes &stripes = request.stripes;
    const auto last = stated(text, "last");
    const bool understood = last && stated(text, "index") == stripes.index &&
                            stated(text, "count") == stripes.count &&
                            stated(text, "stripe") == stripes.width;

    MemoryStore store;
    EndlessDeadline deadline;
    const auto record = [&] { return store.records.at(range_key).value; };
    const RangeStatus verdict = understood ? RangeStatus::ok : RangeStatus::mismatch;

    store.put(range_key, text);
    require(check_range_store(store, "orders", stripes, deadline).status == verdict);
    require(prepare_range_record(store, "orders", stripes, request.floor, deadline).status ==
            verdict);
    require(understood ? stated(record(), "last") == std::max(*last, request.floor)
                       : record() == text);

    store.put(range_key, text);
    const RangeReply reply = fetch_range(store, "orders", request, deadline);
    require((reply.status != RangeStatus::mismatch) == understood);
    if (reply.status != RangeStatus::ok) {
        require(record() == text);
        return;
    }
    const Range &range = reply.range;
    require(range.first > last && last >= request.received && range.first > request.floor);
    require(range.count >= request.least && range.first <= range.last());
    require(range.last() <= request.max && stated(record(), "last") == range.last());
    require(stripes.owner_of(range.first) == stripes.index &&
            stripes.owner_of(range.last()) == stripes.index);
}

} // namespace

void check_input(std::string_view text)
{
    const std::string record{text};
    for (const bool either : {false, true}) {
        check_claim(record, either);
        check_holder(record, either);
    }
    check_range(record);
}
