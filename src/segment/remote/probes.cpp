#include "segment/remote/probes.h"

#include "pg/system_clock.h"
#include "segment/remote/connections.h"
#include "stores/settings.h"

extern "C" {
#include "postmaster/interrupt.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"
}

namespace snowflake
{
namespace
{

constexpr Millis watch_time{60000};
constexpr Millis overdue_after{5000};
constexpr Millis backend_probe_time{200};

StoreFault probe(const StoreAddress &address, const char *key, LatchDeadline &deadline)
{
    deadline.set_has_other_store(true);
    const StoreAnswer answer =
        call_store(address, [&](Store &store) { return probe_range_store(store, key, deadline); });
    if (answer.status == RangeStatus::ok)
        ereport(LOG, errmsg("the store of server \"%s\" works again", NameStr(address.server)),
                errhidestmt(true));
    return answer.failure.fault;
}

} // namespace

void Probes::watch(const Attachment &attachment)
{
    for (int index = 0; index < attachment.store_count; ++index) {
        const StoreAddress &address = attachment.stores[index];
        const StoreId id = address.id();
        auto *const end = probes_.begin() + count_;
        auto *const probe = std::find_if(
            probes_.begin(), end, [id](const Probe &other) { return other.address.id() == id; });
        if (probe == probes_.end() || !health_table->health(id).is_down())
            continue;
        count_ += probe == end ? 1 : 0;
        probe->address = address;
        strlcpy(probe->key, attachment.key, sizeof probe->key);
        probe->until = uptime() + watch_time;
    }
}

Millis Probes::run_next()
{
    Millis pause = std::chrono::hours{1};
    for (size_t index = count_; index-- > 0;) {
        const StoreHealth health = health_table->health(probes_[index].address.id());
        if (health.is_down() && uptime() < health.probe_at()) {
            pause = std::min(pause, std::chrono::ceil<Millis>(health.probe_at() - uptime()));
            continue;
        }

        // The search runs from the back, so the store moves to the front, and the others get their
        // turn before it is probed again.
        std::rotate(probes_.begin(), probes_.begin() + index, probes_.begin() + index + 1);
        Probe &due = probes_[0];
        LatchDeadline deadline(store_settings.background_timeout(), &ShutdownRequestPending);
        if (!health.is_down() || uptime() > due.until ||
            probe(due.address, due.key, deadline) == StoreFault::none)
            due = probes_[--count_];
        deadline.rethrow();
        return Millis{0};
    }
    return std::max(pause, Millis{0});
}

bool has_store_that_is_down(const Attachment &attachment)
{
    return std::any_of(
        attachment.stores.begin(), attachment.stores.begin() + attachment.store_count,
        [](const StoreAddress &address) { return health_table->health(address.id()).is_down(); });
}

void probe_overdue_stores(const Attachment &attachment)
{
    // The probe must not be what makes the statement time out.
    if (get_timeout_active(STATEMENT_TIMEOUT) &&
        !TimestampDifferenceExceeds(GetCurrentTimestamp(),
                                    get_timeout_finish_time(STATEMENT_TIMEOUT),
                                    static_cast<int>(4 * backend_probe_time.count())))
        return;

    for (int index = 0; index < attachment.store_count; ++index) {
        const StoreAddress &address = attachment.stores[index];
        const StoreHealth health = health_table->health(address.id());
        if (!health.is_down() || uptime() < health.probe_at() + overdue_after)
            continue;
        if (const auto permit = ConnectionPermit::if_free(address)) {
            LatchDeadline deadline(backend_probe_time);
            probe(address, attachment.key, deadline);
            permit->give_back();
            deadline.rethrow();
            return;
        }
    }
}

} // namespace snowflake
