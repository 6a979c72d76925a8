// The arguments of the extension's triggers. They all run inside any role's command, and with no
// more than that role's rights.
#pragma once

#include "pg/run_sql.h"

extern "C" {
#include "commands/event_trigger.h"
#include "commands/trigger.h"
}

namespace snowflake
{

inline const TriggerData &trigger_call(FunctionCallInfo fcinfo)
{
    if (!CALLED_AS_TRIGGER(fcinfo))
        ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
                errmsg("this function can only be called as a trigger"));
    return *reinterpret_cast<TriggerData *>(fcinfo->context);
}

// The statement for which an event trigger was fired.
inline Node *triggering_statement(FunctionCallInfo fcinfo)
{
    if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
        ereport(ERROR, errcode(ERRCODE_E_R_I_E_EVENT_TRIGGER_PROTOCOL_VIOLATED),
                errmsg("this function can only be called as an event trigger"));
    return reinterpret_cast<EventTriggerData *>(fcinfo->context)->parsetree;
}

// Calls visit(relid) for each relation in the result of one of PostgreSQL's event trigger
// functions.
template <typename Visit>
void for_each_relation_of(const char *function, Visit visit)
{
    const List *rows = select_rows(
        psprintf("SELECT DISTINCT objid FROM %s() WHERE classid = 'pg_class'::regclass", function));
    for (int index = 0; index < list_length(rows); ++index)
        visit(DatumGetObjectId(row_at(rows, index)[0].value));
}

} // namespace snowflake
