#include "stores/access.h"

#include <dlfcn.h>
#include <fcntl.h>

#include "pg/clock.h"
#include "pg/settings.h"
#include "pg/wait.h"

namespace snowflake
{
namespace
{

int held_module = -1;

// The module lies beside this library. Its name has the release in it, less the last digit, so
// a library only ever loads a module with its own interface.
const char *module_path()
{
    Dl_info library{};
    dladdr(&held_module, &library);
    char *folder = pstrdup(library.dli_fname);
    get_parent_directory(folder);
    return psprintf("%s/pg_snowflake_stores-%s.so", folder, RELEASE);
}

class ServerBook final : public AddressBook
{
public:
    uint64_t rank(uint64_t address) override { return health_table->rank_of_address(address); }

    void note(uint64_t address, bool has_failed) override
    {
        health_table->note_address(address, has_failed);
    }

    std::optional<KnownStore> known_store(uint64_t url) override
    {
        return health_table->known_store(url);
    }

    void note_store(const KnownStore &store) override { health_table->note_store(store); }
};

ServerBook server_book;

} // namespace

StoreSettings store_settings;

void define_store_settings()
{
    constexpr int minute_ms = 60 * 1000;

    define_integer_setting("pg_snowflake.store_timeout",
                           "How long a store's address may be silent before another is tried.",
                           store_settings.store_timeout_ms, 10, minute_ms, GUC_UNIT_MS);
    define_integer_setting("pg_snowflake.draw_timeout",
                           "How long a caller waits for a range or a lease from a store.",
                           store_settings.draw_timeout_ms, 10, 10 * minute_ms, GUC_UNIT_MS);
}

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
                    errhint("If pg_snowflake has been upgraded, restart the server. Otherwise "
                            "install the library that is missing."));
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

LatchDeadline::LatchDeadline(Millis allowed, const volatile sig_atomic_t *stop)
    : began_(uptime()), end_(began_ + allowed), stop_(stop)
{
    wait_event(WaitFor::store); // registering it can raise an error, which wait() must not
}

Millis LatchDeadline::remaining()
{
    if (is_interrupted() || (stop_ != nullptr && *stop_ != 0))
        return Millis{0};
    return std::max(std::chrono::ceil<Millis>(end_ - uptime()), Millis{0});
}

int LatchDeadline::wait(int socket, int events, Millis limit)
{
    Assert(holds_no_lightweight_lock());
    if (remaining() == Millis{0})
        return 0;

    MemoryContext context = CurrentMemoryContext;
    volatile int happened = 0;
    PG_TRY();
    {
        int wanted = WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH;
        if (socket >= 0)
            wanted |= ((events & readable) != 0 ? WL_SOCKET_READABLE : 0) |
                      ((events & writable) != 0 ? WL_SOCKET_WRITEABLE : 0);
        happened = WaitLatchOrSocket(MyLatch, wanted, socket,
                                     std::clamp(limit, Millis{0}, remaining()).count(),
                                     wait_event(WaitFor::store));
        if ((happened & WL_LATCH_SET) != 0) {
            ResetLatch(MyLatch);
            latch_was_set_ = true;
        }
        if (ProcDiePending == 0)
            CHECK_FOR_INTERRUPTS();
    }
    PG_CATCH();
    {
        MemoryContextSwitchTo(context);
        error_ = CopyErrorData();
        FlushErrorState();
    }
    PG_END_TRY();

    return ((happened & WL_SOCKET_READABLE) != 0 ? readable : 0) |
           ((happened & WL_SOCKET_WRITEABLE) != 0 ? writable : 0);
}

// Where there is nothing else to try, giving up early gains nothing.
Millis LatchDeadline::patience(bool has_other_address)
{
    if (has_other_address || has_other_store_)
        return store_settings.store_timeout();
    return std::max(store_settings.store_timeout(), store_settings.draw_timeout());
}

// A caller must not fail only because other clients keep winning at a store that works. But the
// races are not fair, so the extensions end at background_timeout().
void LatchDeadline::note_lost_race()
{
    extend_to(std::min(uptime() + store_settings.draw_timeout(),
                       began_ + store_settings.background_timeout()));
}

Millis LatchDeadline::spent()
{
    return elapsed_since(began_);
}

void LatchDeadline::rethrow()
{
    if (error_ != nullptr)
        ReThrowError(error_);
    CHECK_FOR_INTERRUPTS();
    // The wake-up was meant for the caller's own loop.
    if (latch_was_set_)
        SetLatch(MyLatch);
}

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
