#include "segment/remote/store_setup.h"

#include "segment/remote/store_errors.h"
#include "stores/settings.h"

namespace snowflake
{
namespace
{

// Calls step(store, deadline), and raises the failure that it returns.
template <typename Step>
void set_up_store(const Attachment &attachment, int index, Oid relid, Step step)
{
    const StoreAddress &address = attachment.stores[index];
    const auto permit = ConnectionPermit::await(address);
    LatchDeadline deadline(store_settings.background_timeout());
    const StoreAnswer answer =
        call_store(address, [&](Store &store) { return step(store, deadline); });
    if (answer.status == RangeStatus::ok)
        check_space(address, deadline);
    permit.give_back();
    deadline.rethrow();

    if (answer.status != RangeStatus::ok)
        ereport(ERROR, errcode(sqlstate_for(answer.status)),
                errmsg("could not attach key \"%s\" on server \"%s\"", attachment.key,
                       NameStr(address.server)),
                errdetail("Server \"%s\": %s.", NameStr(address.server), answer.failure.error),
                answer.status == RangeStatus::unreachable && answer.failure.remedy[0] == '\0'
                    ? errhint("Attaching needs all of the stores. Check the server's options and "
                              "the user mapping of the sequence's owner.")
                    : errhint("%s", hint_for(answer, attachment, index, relid)));
}

} // namespace

void set_up_stores(Oid relid, const Attachment &attachment, int64 floor)
{
    for (int index = 0; index < attachment.store_count; ++index)
        set_up_store(attachment, index, relid, [&](Store &store, Deadline &deadline) {
            return check_range_store(store, attachment.key, attachment.stripes(index), deadline);
        });
    for (int index = 0; index < attachment.store_count; ++index)
        set_up_store(attachment, index, relid, [&](Store &store, Deadline &deadline) {
            return prepare_range_record(store, attachment.key, attachment.stripes(index), floor,
                                        deadline);
        });
}

} // namespace snowflake
