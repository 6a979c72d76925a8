/* A library that runs every utility command itself, past the hooks that were there before it. */

#include "postgres.h"

#include "fmgr.h"
#include "tcop/utility.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

void _PG_init(void)
{
    ProcessUtility_hook = standard_ProcessUtility;
}
