// Calling a store from a server process: loading the adapters, how long to wait for them, and the
// border to their code, which has destructors and may throw.
#pragma once

#include <exception>

#include "stores/adapters/adapters.h"
#include "stores/health.h"

namespace snowflake
{

struct StoreSettings {
    int store_timeout_ms = 1500;
    int draw_timeout_ms = 5000;

    Millis store_timeout() const { return Millis{store_timeout_ms}; }
    Millis draw_timeout() const { return Millis{draw_timeout_ms}; }

    // The limit for a whole task, such as a prefetch or a renewal. store_timeout would never end a
    // task whose store keeps answering.
    Millis background_timeout() const { return 20 * store_timeout() + draw_timeout(); }
};

extern StoreSettings store_settings;

void define_store_settings();

// The adapters are a module of their own, so that a backend that needs no store loads no client
// library. Make the first call outside without_postgres(), since loading can fail.
const StoreAdapters &store_adapters();

// Call it while the library is being preloaded. It keeps the module's file open, so that every
// process of this server can still load it after an upgrade has replaced or removed it.
void hold_stores_module();

// Thrown when a store would take the process past max_files_per_process.
struct OutOfDescriptors {
};

constexpr const char *remedy_for_descriptors =
    "Raise max_files_per_process, and restart the server.";

// Runs `work`, and turns an exception from it into a PostgreSQL error. `work` must call nothing
// that raises such an error, since the longjmp would skip its destructors.
template <typename Work>
void without_postgres(Work work)
{
    char what[200];
    int code = ERRCODE_OUT_OF_MEMORY;
    try {
        work();
        return;
    } catch (const std::bad_alloc &) {
        strlcpy(what, "out of memory", sizeof what);
    } catch (const OutOfDescriptors &) {
        strlcpy(what, "too many open files for a connection to a store", sizeof what);
        code = ERRCODE_INSUFFICIENT_RESOURCES;
    } catch (const std::exception &exception) {
        strlcpy(what, exception.what(), sizeof what);
        code = ERRCODE_INTERNAL_ERROR;
    }
    ereport(ERROR, errcode(code), errmsg_internal("%s", what),
            code == ERRCODE_INSUFFICIENT_RESOURCES ? errhint("%s", remedy_for_descriptors) : 0);
}

// A copy in the current memory context, for use within without_postgres(). What a store says is
// cut down to ASCII, which is valid in every database's encoding.
char *keep_text(const std::string &text);

struct UrlReport {
    const char *problem; // null if the URL is usable
    bool has_password;
    bool names_files;
    bool can_hold_leases;
};

UrlReport report_on_url(const char *url);

// Waits on the process's latch. An error that arises meanwhile, such as a cancel, ends the time and
// is held until rethrow(). By then no destructor is left for the longjmp to skip, and the caller
// has noted what it found. A request to terminate is held in the same way.
class LatchDeadline final : public Deadline
{
public:
    // The time also ends once `*stop` is set.
    explicit LatchDeadline(Millis allowed, const volatile sig_atomic_t *stop = nullptr);

    Millis remaining() override;
    int wait(int socket, int events, Millis limit) override;
    Millis patience(bool has_other_address) override;
    bool has_other_store() override { return has_other_store_; }
    Millis spent() override;
    void note_lost_race() override;

    void set_has_other_store(bool has) { has_other_store_ = has; }
    void add_time_in_queue(Millis time) { began_ -= time; }
    void extend_to(Uptime end) { end_ = std::max(end_, end); }

    // Whether rethrow() will not return.
    bool is_interrupted() const { return error_ != nullptr || ProcDiePending != 0; }

    void rethrow();

private:
    Uptime began_;
    Uptime end_;
    const volatile sig_atomic_t *stop_;
    ErrorData *error_ = nullptr;
    bool has_other_store_ = false;
    bool latch_was_set_ = false;
};

static_assert(std::is_trivially_destructible_v<LatchDeadline>);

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
