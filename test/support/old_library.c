// What the libraries of 1.0 and 1.1 look like from outside: they ask for 4 bytes of shared memory
// under the name "pg_snowflake", and lack the symbol by which a script checks the release.

#include "postgres.h"

#include "fmgr.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"

PG_MODULE_MAGIC;

PG_FUNCTION_INFO_V1(claim_entry);
Datum claim_entry(PG_FUNCTION_ARGS)
{
    bool found = false;
    LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
    ShmemInitStruct("pg_snowflake", 4, &found);
    LWLockRelease(AddinShmemInitLock);
    PG_RETURN_VOID();
}
