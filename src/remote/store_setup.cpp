#include "remote/store_setup.h"

#include "remote/range_request.h"
#include "remote/store_errors.h"
#include "store_access/store_call.h"

namespace snowflake
{
namespace
{

// Calls step(store, deadline) on a connection of its own, and raises the failure that it returns.
template <typename Step>
void call_store(const Attachment &attachment, int index, Step step)
{
    const StoreAdapters &adapters = store_adapters();
    const StoreAddress &address = attachment.stores[index];
    LatchDeadline deadline(fetch_time);
    RangeStatus status = RangeStatus::ok;
    const char *error = nullptr;
    without_postgres([&] {
        const RangeReply reply = step(*adapters.open_store(address.options()), deadline);
        status = reply.status;
        error = keep_text(reply.error);
    });
    deadline.rethrow();

    if (status != RangeStatus::ok)
        ereport(ERROR, errcode(sqlstate_for(status)),
                errmsg("could not attach key \"%s\" on server \"%s\"", attachment.key,
                       NameStr(address.server)),
                errdetail("Server \"%s\": %s.", NameStr(address.server), error),
                status == RangeStatus::unreachable
                    ? errhint("Attaching needs all of the stores. Check the server's options and "
                              "the user mapping of the sequence's owner.")
                    : errhint("%s", hint_for(status)));
}

} // namespace

void set_up_stores(const Attachment &attachment, int64 floor)
{
    for (int index = 0; index < attachment.store_count; ++index)
        call_store(attachment, index, [&](Store &store, Deadline &deadline) {
            return check_range_store(store, attachment.key, attachment.stripes(index),
                                     attachment.stores[index].allow_unsafe, deadline);
        });
    for (int index = 0; index < attachment.store_count; ++index)
        call_store(attachment, index, [&](Store &store, Deadline &deadline) {
            return prepare_range_record(store, attachment.key, attachment.stripes(index), floor,
                                        deadline);
        });
}

} // namespace snowflake
