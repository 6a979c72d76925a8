#include <map>
#include <tuple>

#include "segment/remote/connections.h"

extern "C" {
#include "catalog/pg_foreign_server.h"
#include "common/hashfn.h"
}

namespace snowflake
{
namespace
{

constexpr size_t max_open_stores = 64;
constexpr int permits_per_url = 4;

using StoreIdentity = std::tuple<std::string, std::string, std::string, bool, bool>;

std::map<StoreIdentity, std::unique_ptr<OpenStore>> &open_stores()
{
    // Never destroyed: a process can exit in the middle of a call on one of them.
    static auto *stores = new std::map<StoreIdentity, std::unique_ptr<OpenStore>>;
    return *stores;
}

} // namespace

Store &connection_to(const StoreAddress &address)
{
    auto &stores = open_stores();
    const StoreIdentity identity{address.url, address.user, address.password,
                                 address.require_password, address.allow_unsafe};
    if (const auto found = stores.find(identity); found != stores.end())
        return found->second->store();

    auto opened = stores.size() < max_open_stores ? OpenStore::open(address.options()) : nullptr;
    if (!opened) {
        stores.clear();
        opened = OpenStore::open(address.options());
    }
    if (!opened)
        throw OutOfDescriptors{};
    return (stores[identity] = std::move(opened))->store();
}

void close_connections()
{
    without_postgres([] { open_stores().clear(); });
}

// A store that has lost one key's record has still answered, and may serve the other keys.
void note_health(const StoreAddress &address, const StoreAnswer &answer)
{
    if (answer.status != RangeStatus::unreachable && answer.status != RangeStatus::unsafe)
        health_table->note_answer(address.id());
    if (answer.status > RangeStatus::exhausted)
        health_table->note_failure(address.id(), answer.failure);
}

void check_space(const StoreAddress &address, LatchDeadline &deadline)
{
    Store *store = nullptr;
    without_postgres([&] { store = &connection_to(address); });
    check_space(*store, address.id(),
                psprintf("the store of server \"%s\"", NameStr(address.server)),
                space_check_interval, deadline);
}

// Every role can read pg_locks, so the lock is named after the URL and not after the login.
ConnectionPermit::ConnectionPermit(const StoreAddress &address, int number)
{
    SET_LOCKTAG_OBJECT(lock_, InvalidOid, ForeignServerRelationId,
                       string_hash(address.url, sizeof address.url), number);
}

std::optional<ConnectionPermit> ConnectionPermit::if_free(const StoreAddress &address)
{
    for (int number = 0; number < permits_per_url; ++number) {
        const ConnectionPermit permit(address, number);
        if (LockAcquire(&permit.lock_, ExclusiveLock, false, true) != LOCKACQUIRE_NOT_AVAIL)
            return permit;
    }
    return std::nullopt;
}

ConnectionPermit ConnectionPermit::await(const StoreAddress &address)
{
    if (const auto permit = if_free(address))
        return *permit;
    ConnectionPermit permit(address, MyProcPid % permits_per_url);
    LockAcquire(&permit.lock_, ExclusiveLock, false, false);
    permit.had_to_wait_ = true;
    return permit;
}

void ConnectionPermit::give_back() const
{
    close_connections();
    LockRelease(&lock_, ExclusiveLock, false);
}

} // namespace snowflake
