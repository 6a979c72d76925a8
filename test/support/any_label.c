/* A provider of security labels, "any", that takes every label on every object. */

#include "postgres.h"

#include "commands/seclabel.h"
#include "fmgr.h"

PG_MODULE_MAGIC;

static void accept_label(const ObjectAddress *object, const char *label) {}

PGDLLEXPORT void _PG_init(void);

void _PG_init(void)
{
    register_label_provider("any", accept_label);
}
