/* A library that takes liberties as Citus does. */

#include "postgres.h"

#include "access/relation.h"
#include "fmgr.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/ruleutils.h"

PG_MODULE_MAGIC;

static void ignore(Datum argument, Oid relid) {}

PGDLLEXPORT void _PG_init(void);

/* Citus takes five of the ten places, and logical replication up to two. */
void _PG_init(void)
{
    for (int count = 0; count < 7; ++count)
        CacheRegisterRelcacheCallback(ignore, 0);
}

PGDLLEXPORT Datum simplified_default(PG_FUNCTION_ARGS);
PG_FUNCTION_INFO_V1(simplified_default);

/* The default of a table's first column, simplified outside the planner and put into words. */
Datum simplified_default(PG_FUNCTION_ARGS)
{
    Relation table = relation_open(PG_GETARG_OID(0), AccessShareLock);
    Node *simplified = eval_const_expressions(NULL, build_column_default(table, 1));
    relation_close(table, AccessShareLock);
    PG_RETURN_TEXT_P(cstring_to_text(deparse_expression(simplified, NIL, false, false)));
}
