#include "pg/transaction.h"

namespace snowflake
{
namespace
{

struct Task {
    void (*work)(Datum);
    Datum argument;
    Task *next;
};

Task *tasks; // in the transaction's memory

// Every event empties the list, because the other events mean that the transaction, and the list's
// memory, is ending.
void run_tasks(XactEvent event, void * /*argument*/)
{
    const Task *task = std::exchange(tasks, nullptr);
    if (event != XACT_EVENT_PRE_COMMIT && event != XACT_EVENT_PRE_PREPARE)
        return;
    for (; task != nullptr; task = task->next)
        task->work(task->argument);
}

} // namespace

void require_writable(const char *command)
{
    PreventCommandIfReadOnly(command);
    // Before 16, RESET can clear the read-only flag on a standby, where writing WAL is a PANIC.
    PreventCommandDuringRecovery(command);
    PreventCommandIfParallelMode(command);
}

bool may_draw()
{
    return !XactReadOnly && !RecoveryInProgress() && !IsParallelWorker();
}

void before_commit(void (*work)(Datum), Datum argument)
{
    if (static bool is_registered; !is_registered) {
        RegisterXactCallback(run_tasks, nullptr);
        is_registered = true;
    }
    tasks =
        new (MemoryContextAlloc(TopTransactionContext, sizeof(Task))) Task{work, argument, tasks};
}

} // namespace snowflake
