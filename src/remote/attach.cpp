// The SQL functions that attach a sequence to remote stores, keep it parked, and detach it.
//
// Lock order, as for an INSERT: the table that owns the sequence, then the sequence.

#include "remote/attachment.h"
#include "remote/parking.h"
#include "remote/store_setup.h"
#include "server/arguments.h"
#include "server/call_site.h"
#include "server/run_sql.h"

extern "C" {
#include "foreign/foreign.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
}

using namespace snowflake;

namespace
{

// Comes before any lock, so that nobody can queue for one on another's sequence.
void require_owner(Oid relid, const char *command)
{
    require_writable(command);
    const char *name = get_rel_name(relid);
    if (name != nullptr && !owns_relation(relid, GetUserId()))
        aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_SEQUENCE, name);
}

void guard_truncate(Oid function, Oid relid, bool is_wanted)
{
    run_sql(psprintf("CALL %s('%u'::regclass, %s)",
                     extension_name(function, "segment_guard_truncate"), relid,
                     is_wanted ? "true" : "false"));
}

// Takes the lock of ALTER SEQUENCE, which waits out every transaction that has drawn a value.
OpenSequence open_to_alter(Oid relid)
{
    LockRelationOid(relid, ShareRowExclusiveLock);
    return OpenSequence::open(relid);
}

void check_attachable(const OpenSequence &sequence)
{
    const char *problem = nullptr;
    if (!sequence.is_logged())
        problem = "It is temporary or unlogged.";
    else if (sequence.cycles)
        problem = "It has CYCLE.";
    else if (sequence.rules.increment != 1 && !sequence.is_parked())
        problem = "Its INCREMENT is not 1.";
    else if (sequence.rules.max < 1)
        problem = "Stores give positive values, and its MAXVALUE is lower.";
    if (problem != nullptr)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("cannot attach sequence \"%s\"", sequence.name()), errdetail("%s", problem));
}

void check_server_privileges(const Attachment &attachment)
{
    for (int index = 0; index < attachment.store_count; ++index) {
        const char *name = NameStr(attachment.stores[index].server);
        const AclResult result =
            check_server_usage(get_foreign_server_oid(name, false), GetUserId());
        if (result != ACLCHECK_OK)
            aclcheck_error(result, OBJECT_FOREIGN_SERVER, name);
    }
}

// The highest value that the sequence has issued, or that a column which uses it holds.
int64 highest_in_use(const OpenSequence &sequence, Oid function)
{
    const auto highest_key =
        run_sql_as(sequence.relation->rd_rel->relowner,
                   psprintf("SELECT %s('%u'::regclass)",
                            extension_name(function, "segment_highest_key"), sequence.relid()));

    SequencePage page(sequence.relation);
    const SequenceState state = page.lock_to_read();
    page.unlock();
    page.release();
    return std::max(highest_used(sequence, state), highest_key.value_or(0));
}

void start_above(Oid relid, int64 floor)
{
    const OpenSequence sequence = OpenSequence::open(relid);
    SequencePage page(sequence.relation);
    page.lock_to_write();
    page.write(std::max(floor + 1, sequence.rules.min), first_unused);
    page.unlock();
    page.release();
    sequence.close();
}

void attach(Oid function, Oid relid, const char *key, ArrayType *servers, int64 stripe)
{
    require_owner(relid, "segment_attach()");
    guard_truncate(function, relid, true);
    const OpenSequence sequence = open_to_alter(relid);
    check_attachable(sequence);
    Attachment attachment;
    describe_attachment(sequence, key, servers, stripe, attachment);
    check_server_privileges(attachment);

    const int64 floor = highest_in_use(sequence, function);
    if (floor >= sequence.rules.max)
        sequence.report_too_few(1, 0);
    set_up_stores(attachment, floor);
    sequence.close();

    save_attachment(relid, function, attachment);
    start_above(relid, floor);
}

void detach(Oid function, Oid relid)
{
    require_owner(relid, "segment_detach()");
    guard_truncate(function, relid, false);
    const OpenSequence sequence = open_to_alter(relid);
    // A dump of the schema alone leaves a sequence parked, and without a row.
    if (!delete_attachment(relid, function) && !sequence.is_parked())
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("sequence \"%s\" is not attached", sequence.name()));
    sequence.close();
    run_sql(psprintf("ALTER SEQUENCE %s INCREMENT BY 1", qualified_name(relid)));
}

void repark_if_parked(Oid relid)
{
    const OpenSequence sequence = OpenSequence::open(relid);
    if (sequence.is_parked()) {
        SequencePage page(sequence.relation);
        repark(sequence, page, page.lock_to_write());
        page.unlock();
        page.release();
    }
    sequence.close();
}

} // namespace

SQL_FUNCTION(segment_attach)
{
    const Oid relid = sequence_argument(fcinfo);
    const char *key = TextDatumGetCString(required_argument(fcinfo, 1, "key"));
    ArrayType *servers = DatumGetArrayTypeP(required_argument(fcinfo, 2, "servers"));
    const int64 stripe = DatumGetInt64(required_argument(fcinfo, 3, "stripe"));
    attach(fcinfo->flinfo->fn_oid, relid, key, servers, stripe);
    PG_RETURN_VOID();
}

SQL_FUNCTION(segment_detach)
{
    detach(fcinfo->flinfo->fn_oid, sequence_argument(fcinfo));
    PG_RETURN_VOID();
}

SQL_FUNCTION(segment_repark)
{
    repark_if_parked(sequence_argument(fcinfo));
    PG_RETURN_VOID();
}
