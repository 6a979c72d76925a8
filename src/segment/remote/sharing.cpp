#include "segment/remote/sharing.h"

#include "pg/wait.h"
#include "segment/cache.h"
#include "segment/remote/connections.h"

namespace snowflake
{
namespace
{

constexpr const char *several_users = "several";

std::string range_path(const std::string &key)
{
    return "ranges/" + key;
}

// No key begins with a dot, and whoever may write a key's range may write in this folder.
std::string user_path(const std::string &key)
{
    return range_path(".user." + key);
}

RangeReply outcome_of(const Reply &reply)
{
    if (reply.status == Reply::Status::failed)
        return {status_for(reply.fault), {}, reply.error, reply.fault, reply.remedy};
    return {RangeStatus::ok, {}, {}};
}

// What one store says about the key.
struct Usage {
    enum { unknown, only_this, others } users = unknown;
    std::optional<int64> last; // of the range record
};

RangeReply read_usage(Store &store, const std::string &key, uint64 user, Deadline &deadline,
                      Usage &usage)
{
    const Reply users = store.read(user_path(key), deadline);
    if (!users.record)
        return outcome_of(users);
    usage.users = record_field(users.record->value, "user") == std::to_string(user)
                      ? Usage::only_this
                      : Usage::others;
    const Reply range = store.read(range_path(key), deadline);
    if (range.record)
        usage.last = record_number(range.record->value, "last");
    return outcome_of(range);
}

struct Received {
    std::optional<int64> highest; // unknown just after a restart of the sequence
    bool has_gap;
};

// What this database has had from the stores. A prefetch needs none of the sequence's locks, so one
// that has not begun is called off, and one that has is waited for.
Received received_by(const OpenSequence &sequence)
{
    int slot_index = 0;
    for (const Uptime began = uptime();; sleep_on_latch(Millis{1}, WaitFor::store)) {
        LockedSlot locked({sequence, nullptr, 0, slot_index});
        RemoteState &remote = locked.slot.remote;
        const SequenceState &page = locked.slot.seen;
        Received received{std::nullopt,
                          remote.has_gap || page.log_count == last_received_after_gap};
        if (page.log_count != first_unused)
            received.highest = std::max(highest_used(sequence, page), remote.highest());
        const bool is_fetching = remote.prefetch == RemoteState::Prefetch::running;
        if (!is_fetching)
            remote.prefetch = RemoteState::Prefetch::idle;
        locked.release();
        if (!is_fetching || elapsed_since(began) > store_settings.background_timeout())
            return received;
    }
}

} // namespace

uint64 user_id(Oid relid)
{
    const char *name =
        psprintf(UINT64_FORMAT " %u %u %s", GetSystemIdentifier(), MyDatabaseId, relid, DataDir);
    return hash_bytes_extended(reinterpret_cast<const unsigned char *>(name),
                               static_cast<int>(strlen(name)), 0);
}

// The record changes at most twice, from absent to one user and then to several. So the loop ends.
RangeReply enrol_user(Store &store, const std::string &key, uint64 user, Deadline &deadline)
{
    const std::string id = std::to_string(user);
    for (;;) {
        const Reply users = store.read(user_path(key), deadline);
        if (users.status != Reply::Status::ok)
            return outcome_of(users);

        std::string wanted = several_users;
        if (users.record) {
            if (const auto known = record_field(users.record->value, "user");
                known == id || known == several_users)
                return outcome_of(users);
        } else if (const Reply range = store.read(range_path(key), deadline);
                   range.status != Reply::Status::ok) {
            return outcome_of(range);
        } else if (!range.record) {
            wanted = id;
        }

        const Reply swapped =
            store.swap(user_path(key), users.record, make_record("user=" + wanted), deadline);
        if (swapped.status != Reply::Status::conflict)
            return outcome_of(swapped);
    }
}

const char *sign_of_other_users(const OpenSequence &sequence, const Attachment &attachment,
                                const ServerProblems &problems)
{
    const Received received = received_by(sequence);
    const uint64 user = user_id(sequence.relid());

    for (int index = 0; index < attachment.store_count; ++index) {
        const StoreAddress &address = attachment.stores[index];
        const char *server = NameStr(address.server);
        if (problems[index])
            return psprintf("Server \"%s\" cannot be asked: %s.", server, problems[index].message);

        const auto permit = ConnectionPermit::await(address);
        LatchDeadline deadline(store_settings.background_timeout());
        Usage usage;
        const StoreAnswer answer = call_store(address, [&](Store &store) {
            return read_usage(store, attachment.key, user, deadline, usage);
        });
        permit.give_back();
        deadline.rethrow();

        if (answer.status != RangeStatus::ok)
            return psprintf("Server \"%s\" cannot be asked: %s.", server, answer.failure.error);
        if (usage.users == Usage::others)
            return psprintf("Server \"%s\" does not show this sequence as the only one to attach.",
                            server);
        if (!usage.last)
            return psprintf("Server \"%s\" has no record of who uses that key.", server);
        if (*usage.last > received.highest.value_or(INT64_MAX) || received.has_gap)
            return "The stores have given out values that this database has no record of.";
    }
    return nullptr;
}

} // namespace snowflake
