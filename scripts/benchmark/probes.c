// Two functions that do only the unavoidable part of a generator's work, for scale.

#include "postgres.h"

#include <time.h>

#include "fmgr.h"
#include "port/atomics.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"

PG_MODULE_MAGIC;

static pg_atomic_uint64 *shared_word(void)
{
    static pg_atomic_uint64 *word;

    if (unlikely(word == NULL)) {
        bool found;

        LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
        word = ShmemInitStruct("benchmark probes", sizeof *word, &found);
        if (!found)
            pg_atomic_init_u64(word, 0);
        LWLockRelease(AddinShmemInitLock);
    }
    return word;
}

PG_FUNCTION_INFO_V1(bare_add);
Datum bare_add(PG_FUNCTION_ARGS)
{
    PG_RETURN_INT64(pg_atomic_fetch_add_u64(shared_word(), 1));
}

PG_FUNCTION_INFO_V1(bare_clock_and_swap);
Datum bare_clock_and_swap(PG_FUNCTION_ARGS)
{
    struct timespec now;
    uint64 last = pg_atomic_read_u64(shared_word());

    clock_gettime(CLOCK_REALTIME, &now);
    while (!pg_atomic_compare_exchange_u64(shared_word(), &last, Max(last + 1, now.tv_sec)))
        ;
    PG_RETURN_INT64(last);
}
