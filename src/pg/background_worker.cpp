#include "pg/background_worker.h"

#include "pg/settings.h"

extern "C" {
#include "utils/memutils.h"
}

namespace snowflake
{
namespace
{

MemoryContext turn_context;

} // namespace

BackgroundWorker describe_worker(const char *name, const char *function, int restart_seconds)
{
    BackgroundWorker worker{};
    worker.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION;
    worker.bgw_start_time = BgWorkerStart_ConsistentState;
    worker.bgw_restart_time = restart_seconds;
    strlcpy(worker.bgw_name, name, sizeof worker.bgw_name);
    strlcpy(worker.bgw_type, name, sizeof worker.bgw_type);
    strlcpy(worker.bgw_library_name, "pg_snowflake", sizeof worker.bgw_library_name);
    strlcpy(worker.bgw_function_name, function, sizeof worker.bgw_function_name);
    return worker;
}

void start_worker()
{
    pqsignal(SIGHUP, SignalHandlerForConfigReload);
    pqsignal(SIGTERM, SignalHandlerForShutdownRequest);
    pqsignal(SIGINT, SIG_IGN);
    BackgroundWorkerUnblockSignals();
    BackgroundWorkerInitializeConnection(nullptr, nullptr, 0);
    turn_context = AllocSetContextCreate(TopMemoryContext, "pg_snowflake", ALLOCSET_SMALL_SIZES);
}

bool begin_turn()
{
    MemoryContextSwitchTo(turn_context);
    MemoryContextReset(turn_context);
    CHECK_FOR_INTERRUPTS();
    reload_settings_if_asked();
    return ShutdownRequestPending == 0;
}

} // namespace snowflake
