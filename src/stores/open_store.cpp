#include "stores/open_store.h"

extern "C" {
#include "storage/fd.h"
}

namespace snowflake
{
namespace
{

class ServerBook final : public AddressBook
{
public:
    uint64_t rank(uint64_t address) override { return health_table->rank_of_address(address); }

    void note(uint64_t address, bool has_failed) override
    {
        health_table->note_address(address, has_failed);
    }
};

ServerBook server_book;

} // namespace

void prepare_for_stores()
{
    store_adapters();
    health_table->health(coordinator_id); // attaches the shared memory
}

std::unique_ptr<OpenStore> OpenStore::open(StoreOptions options)
{
    std::unique_ptr<OpenStore> result(new OpenStore);
    for (; result->descriptors_ < descriptors_per_store; ++result->descriptors_) {
        if (!AcquireExternalFD())
            return nullptr;
    }

    // Each wait on a socket takes one more.
    if (!AcquireExternalFD())
        return nullptr;
    ReleaseExternalFD();

    options.book = &server_book;
    result->store_ = store_adapters().open_store(options);
    return result;
}

OpenStore::~OpenStore()
{
    store_.reset();
    for (; descriptors_ > 0; --descriptors_)
        ReleaseExternalFD();
}

void check_space(Store &store, StoreId id, const char *name, Millis interval,
                 LatchDeadline &deadline)
{
    if (!health_table->take_turn_to_check_space(id, interval))
        return;

    std::optional<StoreFailure> failure;
    without_postgres([&] {
        if (const Reply reply = store.check_space(deadline); reply.status != Reply::Status::ok)
            failure = keep_failure(reply);
    });
    if (!failure)
        health_table->set_warning(id, "");
    else if (failure->fault == StoreFault::full &&
             health_table->set_warning(id, psprintf("%s. %s", failure->error, failure->remedy)))
        ereport(WARNING, errcode(ERRCODE_DISK_FULL), errmsg("%s is running out of space", name),
                errdetail("%s.", failure->error), errhint("%s", failure->remedy),
                errhidestmt(true));
}

} // namespace snowflake
