#include <map>
#include <tuple>

#include "remote/connections.h"

namespace snowflake
{
namespace
{

constexpr size_t max_open_stores = 64;

using StoreIdentity = std::tuple<std::string, std::string, std::string, bool>;

std::map<StoreIdentity, std::unique_ptr<Store>> &open_stores()
{
    // Never destroyed: a process can exit in the middle of a call on one of them.
    static auto *stores = new std::map<StoreIdentity, std::unique_ptr<Store>>;
    return *stores;
}

} // namespace

Store &connection_to(const StoreAdapters &adapters, const StoreAddress &address)
{
    auto &stores = open_stores();
    const StoreIdentity identity{address.url, address.user, address.password,
                                 address.require_password};
    if (stores.size() >= max_open_stores && stores.count(identity) == 0)
        stores.clear();
    std::unique_ptr<Store> &store = stores[identity];
    if (!store)
        store = adapters.open_store(address.options());
    return *store;
}

void close_connections()
{
    without_postgres([] { open_stores().clear(); });
}

} // namespace snowflake
