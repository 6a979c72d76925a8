// A store as a server process holds it.
#pragma once

#include "stores/health_table.h"
#include "stores/latch_deadline.h"
#include "stores/store_call.h"

namespace snowflake
{

constexpr Millis space_check_interval{60000};

// Loads the adapters and attaches the shared memory. Either can raise an error, so call this before
// the first OpenStore, and outside without_postgres().
void prepare_for_stores();

// An open store shares its knowledge of failed addresses with the whole server, and its descriptors
// count against max_files_per_process. Only for use within without_postgres().
class OpenStore
{
public:
    // Null if the process has no descriptors to spare. Does not connect.
    static std::unique_ptr<OpenStore> open(StoreOptions options);

    OpenStore(const OpenStore &) = delete;
    OpenStore &operator=(const OpenStore &) = delete;
    ~OpenStore();

    Store &store() { return *store_; }

private:
    OpenStore() = default;

    int descriptors_ = 0;
    std::unique_ptr<Store> store_;
};

// For use within without_postgres(). The texts are in the current memory context.
template <typename AnyReply>
StoreFailure keep_failure(const AnyReply &reply)
{
    return {reply.fault, keep_text(reply.error), keep_text(reply.remedy)};
}

// Asks a store that has just answered whether it is running out of space, and warns if so. Does
// nothing if any process has asked less than `interval` ago. `name` is the subject of the warning's
// sentence.
void check_space(Store &store, StoreId id, const char *name, Millis interval,
                 LatchDeadline &deadline);

} // namespace snowflake
