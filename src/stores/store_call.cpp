#include "stores/store_call.h"

#include <dlfcn.h>
#include <fcntl.h>

namespace snowflake
{
namespace
{

int held_module = -1;

// The module lies beside this library. Its name has the release in it, so no library ever loads
// the module of another release.
const char *module_path()
{
    Dl_info library{};
    dladdr(&held_module, &library);
    char *folder = pstrdup(library.dli_fname);
    get_parent_directory(folder);
    return psprintf("%s/pg_snowflake_stores-%s.so", folder, RELEASE);
}

} // namespace

void hold_stores_module()
{
    held_module = open(module_path(), O_RDONLY | O_CLOEXEC);
}

// load_external_function() would not serve: it would make parallel workers load the module too, by
// a name that may be gone.
const StoreAdapters &store_adapters()
{
    static const void *adapters;
    if (adapters == nullptr) {
        void *module = dlopen(psprintf("/dev/fd/%d", held_module), RTLD_NOW);
        if (module == nullptr)
            module = dlopen(module_path(), RTLD_NOW);
        if (module == nullptr || (adapters = dlsym(module, "pg_snowflake_adapters")) == nullptr)
            ereport(ERROR, errcode(ERRCODE_UNDEFINED_FILE),
                    errmsg("could not load the store adapters: %s", dlerror()),
                    errhint("If pg_snowflake has been upgraded, restart the server."));
    }
    return *static_cast<const StoreAdapters *>(adapters);
}

char *keep_text(const std::string &text)
{
    auto *copy = static_cast<char *>(palloc_extended(text.size() + 1, MCXT_ALLOC_NO_OOM));
    if (copy == nullptr)
        throw std::bad_alloc();
    *std::replace_copy_if(
        text.begin(), text.end(), copy, [](char c) { return IS_HIGHBIT_SET(c); }, '?') = '\0';
    return copy;
}

UrlReport report_on_url(const char *url)
{
    const StoreAdapters &adapters = store_adapters();
    UrlReport report{};
    without_postgres([&] {
        const UrlFacts facts = adapters.inspect_url(url);
        report = {nullptr, facts.has_password, facts.names_files, facts.can_hold_leases};
        if (!facts.missing_package.empty())
            report.problem = keep_text("This build has no client for that store. Install " +
                                       facts.missing_package + " and build pg_snowflake again.");
        else if (!facts.problem.empty())
            report.problem = keep_text(facts.problem);
    });
    return report;
}

} // namespace snowflake
