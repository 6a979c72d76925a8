#include "remote/range_request.h"

#include "remote/connections.h"
#include "remote/store_errors.h"
#include "segments/slot_block.h"
#include "segments/slot_directory.h"
#include "server/system_clock.h"

namespace snowflake
{
namespace
{

constexpr Millis retry_interval{5000};

struct Plan {
    int64 size;
    RemoteState remote;
    std::array<int, max_stores> order; // of the stores to try
};

// The stores take turns, and those that are down come last until it is time to try them again.
// That can take long, so a backend does it only if the worker has let its chance pass.
Plan make_plan(const FetchOrder &order, SegmentSlot &slot, bool background)
{
    const int count = order.attachment.store_count;
    Plan plan{next_range_size(slot.range_size, elapsed_since(slot.refilled_at), order.max_size),
              slot.remote,
              {}};
    const bool retry = uptime() >= slot.remote.retry_at + (background ? Millis{0} : retry_interval);

    int planned = 0;
    for (const bool down : {retry, !retry}) {
        for (int turn = 0; turn < count; ++turn) {
            const int index = (slot.remote.next_store + turn) % count;
            if (((slot.remote.down >> index & 1) != 0) == down)
                plan.order[planned++] = index;
        }
    }
    Assert(planned == count);
    return plan;
}

struct Outcome {
    uint8 failed = 0; // a bit for each store
    int store = -1;   // the one that answered
    Range range{};
    RangeStatus worst = RangeStatus::ok;
    const char *details = nullptr;
};

Outcome ask_stores(const StoreAdapters &adapters, const FetchOrder &order, const Plan &plan,
                   LatchDeadline &deadline)
{
    const Attachment &attachment = order.attachment;
    Outcome outcome;
    std::string details;
    for (int attempt = 0; attempt < attachment.store_count && outcome.store < 0; ++attempt) {
        const int index = plan.order[attempt];
        const StoreAddress &address = attachment.stores[index];
        deadline.share_among(attachment.store_count - attempt);
        const RangeReply reply =
            fetch_range(connection_to(adapters, address), attachment.key,
                        {attachment.stripes(index), plan.size, order.least, plan.remote.floor,
                         plan.remote.received[index], order.max_value},
                        deadline);
        if (reply.status == RangeStatus::ok) {
            outcome.store = index;
            outcome.range = reply.range;
        } else {
            outcome.failed |= 1 << index;
            outcome.worst = std::max(outcome.worst, reply.status);
            details += std::string{details.empty() ? "" : "\n"} + "Server \"" +
                       NameStr(address.server) + "\": " + reply.error + ".";
        }
    }
    if (!details.empty())
        outcome.details = keep_text(details);
    return outcome;
}

void take_in(SegmentSlot &slot, const FetchOrder &order, const Plan &plan, const Outcome &outcome)
{
    Assert(slot.header.is_locked_to_write() && slot.generation == order.generation);
    RemoteState &remote = slot.remote;
    remote.prefetch = RemoteState::Prefetch::idle;
    remote.down |= outcome.failed;
    remote.all_failed = outcome.store < 0;
    if (outcome.failed != 0)
        remote.retry_at = uptime() + retry_interval;
    if (outcome.store < 0)
        return;

    Assert(outcome.range.first > plan.remote.floor);
    remote.down &= ~(1 << outcome.store);
    remote.next_store = (outcome.store + 1) % order.attachment.store_count;

    // A range that another fetch has overtaken is dropped, or one store's values would not rise.
    if (outcome.range.first <= remote.received[outcome.store])
        return;
    remote.received[outcome.store] = outcome.range.last();
    if (slot.ranges.append(outcome.range, 0)) {
        slot.range_size = static_cast<int32>(std::max(plan.size, order.attachment.stripe));
        slot.refilled_at = uptime();
        ++slot.refills;
    }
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

// A slot that passes to another sequence starts over too.
SegmentSlot *FetchOrder::lock_slot() const
{
    SegmentSlot &slot = SlotDirectory::lock_at(index(), LW_EXCLUSIVE).slot;
    if (slot.generation == generation)
        return &slot;
    slot.header.unlock();
    return nullptr;
}

FetchFailure fetch_into_slot(const FetchOrder &order, bool background, LatchDeadline &deadline)
{
    const StoreAdapters &adapters = store_adapters();
    SegmentSlot *slot = order.lock_slot();
    if (slot == nullptr)
        return {RangeStatus::ok, nullptr};
    const Plan plan = make_plan(order, *slot, background);
    slot->header.unlock();

    Outcome outcome;
    without_postgres([&] { outcome = ask_stores(adapters, order, plan, deadline); });
    // Every backend that has ever found the cache empty would otherwise hold a connection.
    if (!background)
        close_connections();
    deadline.rethrow();

    slot = order.lock_slot();
    if (slot != nullptr) {
        take_in(*slot, order, plan, outcome);
        slot->header.unlock();
    }

    const bool is_served = outcome.store >= 0;
    if (outcome.worst > RangeStatus::exhausted && (is_served || background))
        ereport(background ? WARNING : LOG, errcode(sqlstate_for(outcome.worst)),
                errmsg("a store could not give a range of key \"%s\"", order.attachment.key),
                errdetail("%s", outcome.details), errhint("%s", hint_for(outcome.worst)),
                errhidestmt(true));
    return {is_served ? RangeStatus::ok : outcome.worst, outcome.details};
}

} // namespace snowflake
