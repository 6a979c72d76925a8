// The border to the code that talks to stores, which has destructors and may throw.
#pragma once

#include <exception>

#include "pg/compat.h"
#include "stores/adapters/adapters.h"

namespace snowflake
{

// The adapters are a module of their own, so that a backend that needs no store loads no client
// library. Make the first call outside without_postgres(), since loading can fail.
const StoreAdapters &store_adapters();

// Call it while the library is being preloaded. It keeps the module's file open, so that every
// process of this server can still load it after an upgrade has replaced or removed it.
void hold_stores_module();

// Thrown when a store would take the process past max_files_per_process.
struct OutOfDescriptors {
};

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

} // namespace snowflake
