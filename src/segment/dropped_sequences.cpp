// The event trigger that gives back the slots of dropped sequences.

#include "pg/before_commit.h"
#include "pg/triggers.h"
#include "segment/slot_directory.h"

extern "C" {
#include "utils/syscache.h"
}

using namespace snowflake;

namespace
{

// Until the commit, a rollback can bring the sequence back, and its cached values with it.
void free_slot_if_gone(Datum relid)
{
    if (!SearchSysCacheExists1(RELOID, relid))
        SlotDirectory::free_slot_of(DatumGetObjectId(relid));
}

} // namespace

SQL_FUNCTION(segment_free_dropped)
{
    triggering_statement(fcinfo);
    if (has_shared_memory() && SlotDirectory::has_slots_in_database()) {
        for_each_relation_of("pg_event_trigger_dropped_objects", [](Oid relid) {
            before_commit(free_slot_if_gone, ObjectIdGetDatum(relid));
        });
    }
    PG_RETURN_VOID();
}
