#include "segment/remote/connections.h"

#include <map>
#include <tuple>

#include "pg/catalog.h"
#include "pg/spi.h"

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

const char *how_to_accept_risk(const char *server, Oid relid)
{
    if (!OidIsValid(relid))
        return "Or accept the risk of repeated values with the server option allow_unsafe.";
    return psprintf("Or accept the risk of repeated values with: "
                    "ALTER SERVER %s OPTIONS (%s allow_unsafe 'true');",
                    quote_identifier(server),
                    has_server_option(server, "allow_unsafe") ? "SET" : "ADD");
}

// A server can hold a prefetched range above its last_value. setval() drops that range, which is
// why the hint asks for it on every server.
const char *how_to_repair(const Attachment &attachment, Oid relid)
{
    if (!OidIsValid(relid))
        return "The store has lost data. Stop the writers on all servers. On every one of them, "
               "call setval() with the highest last_value that the sequence has on any, and then "
               "segment_attach() with the same arguments as before.";

    StringInfoData servers;
    initStringInfo(&servers);
    for (int index = 0; index < attachment.store_count; ++index)
        appendStringInfo(&servers, "%s%s", index == 0 ? "" : ", ",
                         quote_literal_cstr(NameStr(attachment.stores[index].server)));
    const char *sequence = quote_literal_cstr(shown_name(relid));
    return psprintf(
        "The store has lost data. Stop the writers on all servers, and let N be the "
        "highest last_value that the sequence has on any. Then, on every one of them, run: "
        "SELECT setval(%s, N); SELECT %s(%s, '%s', ARRAY[%s], %lld);",
        sequence,
        quote_qualified_identifier(get_namespace_name(install_schema()), "segment_attach"),
        sequence, attachment.key, servers.data, static_cast<long long>(attachment.stripe));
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

int sqlstate_for(RangeStatus status)
{
    switch (status) {
    case RangeStatus::exhausted:
        return ERRCODE_SEQUENCE_GENERATOR_LIMIT_EXCEEDED;
    case RangeStatus::unsafe:
    case RangeStatus::mismatch:
        return ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE;
    case RangeStatus::lost_data:
        return ERRCODE_DATA_CORRUPTED;
    default:
        // Not class 08, which drivers take to mean that their own connection is gone.
        return ERRCODE_FDW_UNABLE_TO_ESTABLISH_CONNECTION;
    }
}

const char *hint_for(const StoreAnswer &answer, const Attachment &attachment, int index, Oid relid)
{
    const char *remedy = answer.failure.remedy;
    switch (answer.status) {
    case RangeStatus::exhausted:
        return psprintf("If the sequence can be wider, widen its columns and run: "
                        "ALTER SEQUENCE %s AS bigint NO MAXVALUE;",
                        OidIsValid(relid) ? shown_name(relid) : "...");
    case RangeStatus::unsafe:
        if (answer.failure.fault == StoreFault::unfit)
            return remedy;
        return psprintf("%s %s", remedy,
                        how_to_accept_risk(NameStr(attachment.stores[index].server), relid));
    case RangeStatus::mismatch:
        return "Attach the key with the same servers, in the same order, and the same stripe "
               "everywhere.";
    case RangeStatus::lost_data:
        return how_to_repair(attachment, relid);
    default:
        return remedy[0] != '\0'
                   ? remedy
                   : "Check the stores and the logins. Each store is used again by itself once it "
                     "answers. If one is only slow, raise pg_snowflake.store_timeout and "
                     "pg_snowflake.draw_timeout.";
    }
}

} // namespace snowflake
