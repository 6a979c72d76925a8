// The SQL functions that attach a sequence to remote stores, and detach it.
//
// Lock order, as for an INSERT: the tables that use the sequence, then the sequence.

#include "pg/function.h"
#include "pg/spi.h"
#include "segment/remote/attachment.h"
#include "segment/remote/connections.h"
#include "segment/remote/triggers.h"
#include "sequence/key_columns.h"
#include "sequence/label.h"
#include "sequence/open_sequence.h"
#include "stores/access.h"

namespace snowflake
{
namespace
{

// Calls step(store, deadline), and raises the failure that it returns.
template <typename Step>
void set_up_store(const Attachment &attachment, int index, Oid relid, Step step)
{
    const StoreAddress &address = attachment.stores[index];
    const auto permit = ConnectionPermit::await(address);
    LatchDeadline deadline(store_settings.background_timeout());
    const StoreAnswer answer =
        call_store(address, [&](Store &store) { return step(store, deadline); });
    if (answer.status == RangeStatus::ok)
        check_space(address, deadline);
    permit.give_back();
    deadline.rethrow();

    if (answer.status != RangeStatus::ok)
        ereport(ERROR, errcode(sqlstate_for(answer.status)),
                errmsg("could not attach key \"%s\" on server \"%s\"", attachment.key,
                       NameStr(address.server)),
                errdetail("Server \"%s\": %s.", NameStr(address.server), answer.failure.error),
                answer.status == RangeStatus::unreachable && answer.failure.remedy[0] == '\0'
                    ? errhint("Attaching needs all of the stores. Check the server's options and "
                              "the user mapping of the sequence's owner.")
                    : errhint("%s", hint_for(answer, attachment, index, relid)));
}

// Creates the key's records where they are absent, and lifts them to `floor`. A record fixes its
// store's stripes for good, so none is written until every store has been found fit.
void set_up_stores(Oid relid, const Attachment &attachment, int64 floor)
{
    for (int index = 0; index < attachment.store_count; ++index)
        set_up_store(attachment, index, relid, [&](Store &store, Deadline &deadline) {
            return check_range_store(store, attachment.key, attachment.stripes(index), deadline);
        });
    for (int index = 0; index < attachment.store_count; ++index)
        set_up_store(attachment, index, relid, [&](Store &store, Deadline &deadline) {
            return prepare_range_record(store, attachment.key, attachment.stripes(index), floor,
                                        deadline);
        });
}

constexpr const char *attach_again = ", and attach again";

void check_attachable(const OpenSequence &sequence)
{
    refuse_snowflake_sequence(sequence.relid());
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
        if (object_aclcheck(ForeignServerRelationId, get_foreign_server_oid(name, false),
                            GetUserId(), ACL_USAGE) != ACLCHECK_OK)
            aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FOREIGN_SERVER, name);
    }
}

// Waits for the transactions that have written to the key tables, and keeps new ones out.
void lock_key_tables(Oid relid)
{
    foreach_oid(table, key_tables(relid)) {
        LockRelationOid(table, ShareRowExclusiveLock);
        find_all_inheritors(table, ShareRowExclusiveLock, nullptr);
    }
}

// The highest value that the sequence has issued, or that a column which uses it holds.
int64 highest_in_use(const OpenSequence &sequence)
{
    // A table can have come to use the sequence while the caller waited for its lock.
    lock_key_tables(sequence.relid());
    const std::optional<int64> key = as_role(sequence.relation->rd_rel->relowner, [&] {
        return highest_key(sequence.relid(), attach_again);
    });

    return std::max(highest_used(sequence, read_sequence(sequence.relation)), key.value_or(0));
}

void start_above(Oid relid, int64 floor)
{
    const OpenSequence sequence = OpenSequence::open(relid);
    write_sequence(sequence.relation, std::max(floor + 1, sequence.rules.min), first_unused);
    sequence.close();
}

void attach(Oid relid, const char *key, ArrayType *servers, int64 stripe)
{
    require_sequence_owner(relid, "segment_attach()");
    lock_key_tables(relid);
    add_truncate_trigger(relid);
    const OpenSequence sequence = OpenSequence::open_to_alter(relid);
    check_attachable(sequence);
    Attachment attachment;
    for (const ServerProblem &problem :
         describe_attachment(sequence.relation->rd_rel->relowner, key, servers, stripe, attachment))
        problem.report(ERROR);
    check_server_privileges(attachment);

    const int64 floor = highest_in_use(sequence);
    if (floor >= sequence.rules.max)
        sequence.report_too_few(1, 0);
    set_up_stores(relid, attachment, floor);
    sequence.close();

    save_attachment(relid, attachment);
    park(relid);
    start_above(relid, floor);
}

void detach(Oid relid)
{
    require_sequence_owner(relid, "segment_detach()");
    remove_truncate_trigger(relid);
    const OpenSequence sequence = OpenSequence::open_to_alter(relid);
    // A dump of the schema alone leaves a sequence parked, and without a row.
    if (!delete_attachment(relid) && !sequence.is_parked())
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("sequence \"%s\" is not attached", sequence.name()));
    sequence.close();
    unpark(relid);
}

} // namespace

SQL_FUNCTION(segment_attach)
{
    const Oid relid = sequence_argument(fcinfo);
    const char *key = TextDatumGetCString(required_argument(fcinfo, 1, "key"));
    ArrayType *servers = DatumGetArrayTypeP(required_argument(fcinfo, 2, "servers"));
    const int64 stripe = DatumGetInt64(required_argument(fcinfo, 3, "stripe"));
    attach(relid, key, servers, stripe);
    PG_RETURN_VOID();
}

SQL_FUNCTION(segment_detach)
{
    detach(sequence_argument(fcinfo));
    PG_RETURN_VOID();
}

SQL_FUNCTION(segment_highest_key)
{
    const std::optional<int64> highest = highest_key(PG_GETARG_OID(0), attach_again);
    if (!highest)
        PG_RETURN_NULL();
    PG_RETURN_INT64(*highest);
}

} // namespace snowflake
