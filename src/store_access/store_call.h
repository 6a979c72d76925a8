// The border to the code that talks to stores, which has destructors and may throw.
#pragma once

#include <exception>

#include "core/clock.h"
#include "server/compat.h"
#include "stores/adapters.h"

namespace snowflake
{

struct StoreAdapters {
    decltype(&snowflake::inspect_url) inspect_url;
    decltype(&snowflake::open_store) open_store;
};

// The adapters are a module of their own, so that a backend that needs no store loads no client
// library. Call this outside without_postgres(), since loading can fail.
const StoreAdapters &store_adapters();

// Runs `work`, which must call nothing that raises an error, and turns an exception into one.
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
    } catch (const std::exception &exception) {
        strlcpy(what, exception.what(), sizeof what);
        code = ERRCODE_INTERNAL_ERROR;
    }
    ereport(ERROR, errcode(code), errmsg_internal("%s", what));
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

// Waits on the process's latch. An error that arises meanwhile, such as a cancel, ends the time
// and is held until rethrow(), when no destructor is left to skip.
class LatchDeadline final : public Deadline
{
public:
    // The time also ends once `*stop` is set.
    explicit LatchDeadline(Millis allowed, const volatile sig_atomic_t *stop = nullptr);

    Millis remaining() override;
    int wait(int socket, int events, Millis limit) override;

    // Until the next call, allows only an equal share of the time that is really left.
    void share_among(int attempts);

    void rethrow();

private:
    Uptime end_;
    Uptime share_end_;
    const volatile sig_atomic_t *stop_;
    ErrorData *error_ = nullptr;
    bool latch_was_set_ = false;
};

static_assert(std::is_trivially_destructible_v<LatchDeadline>);

} // namespace snowflake
