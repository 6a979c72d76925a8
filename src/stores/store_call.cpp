#include "stores/store_call.h"

namespace snowflake
{

const StoreAdapters &store_adapters()
{
    static const StoreAdapters *adapters;
    if (adapters == nullptr)
        adapters = static_cast<const StoreAdapters *>(load_external_function(
            "$libdir/pg_snowflake_stores", "pg_snowflake_store_adapters_1_1", true, nullptr));
    return *adapters;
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
