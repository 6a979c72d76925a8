// The SQL functions that attach a sequence to remote stores, and detach it.
//
// Lock order, as for an INSERT: the tables that use the sequence, then the sequence.

#include "pg/catalog.h"
#include "pg/function.h"
#include "pg/spi.h"
#include "segment/margin.h"
#include "segment/remote/attachment.h"
#include "segment/remote/connections.h"
#include "segment/remote/sharing.h"
#include "segment/remote/triggers.h"
#include "sequence/altering.h"
#include "sequence/cluster.h"
#include "sequence/keys/columns.h"
#include "sequence/label.h"
#include "sequence/open_sequence.h"
#include "sequence/subscriptions.h"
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
    const uint64 user = user_id(relid);
    for (int index = 0; index < attachment.store_count; ++index)
        set_up_store(attachment, index, relid, [&](Store &store, Deadline &deadline) {
            const RangeReply reply = enrol_user(store, attachment.key, user, deadline);
            return reply.status != RangeStatus::ok
                       ? reply
                       : prepare_range_record(store, attachment.key, attachment.stripes(index),
                                              floor, deadline);
        });
}

constexpr const char *attach_again = ", and attach again";

void check_attachable(const OpenSequence &sequence)
{
    refuse_snowflake_sequence(sequence.relid());
    if (cluster_hooks != nullptr && cluster_hooks->has_copies(sequence.relid()))
        ereport(
            ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("cannot attach sequence \"%s\", which feeds a table of Citus", sequence.name()),
            errdetail("Citus gives each node's copy of the sequence a range of its own."),
            errhint("Create a sequence on each node, attach those under one key, and name "
                    "them in the INSERT."));
    const char *problem = nullptr;
    if (!sequence.is_logged())
        problem = "It is temporary or unlogged.";
    else if (sequence.cycles)
        problem = "It has CYCLE.";
    else if (sequence.rules.increment != 1 && !sequence.is_parked())
        problem = "Its INCREMENT is not 1.";
    else if (sequence.rules.max < 1)
        problem = "Stores give positive values, and its MAXVALUE is lower.";
    else
        problem = synchronization_blocker(sequence.relid());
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
    write_sequence(sequence.relation, std::max(floor + 1, sequence.rules.min), first_of_attachment);
    sequence.close();
}

const char *forced_detach()
{
    return OidIsValid(find_function(install_schema(), "segment_detach", {REGCLASSOID, BOOLOID}))
               ? "call segment_detach() with force => true"
               : "update the extension, and call segment_detach() with force => true";
}

// A sequence that leaves its key goes on with the values that the stores give to others next. This
// does nothing if the sequence is not attached, or stays with the same key.
void require_free_to_leave(const OpenSequence &sequence, const char *new_key = nullptr)
{
    Attachment old;
    ServerProblems problems{};
    if (!load_attachment(sequence.relid(), old, problems) ||
        (new_key != nullptr && strcmp(new_key, old.key) == 0))
        return;
    if (const char *sign = sign_of_other_users(sequence, old, problems))
        ereport(
            ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("sequence \"%s\" may share key \"%s\" with another database", sequence.name(),
                   old.key),
            errdetail("%s Without that key, the sequence could repeat the other's values.", sign),
            errhint("If no other database uses that key any more, %s%s. Set the sequence above "
                    "every value that the others have used.",
                    forced_detach(),
                    new_key != nullptr ? ", and attach in the same transaction" : ""));
}

// A dump of the schema alone leaves a sequence parked and without a row, but also unused.
void require_unused(const OpenSequence &sequence)
{
    if (highest_used(sequence, read_sequence(sequence.relation)) >=
        std::max<int64>(sequence.start, 1))
        ereport(
            ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("sequence \"%s\" may share its values with another database", sequence.name()),
            errdetail("It has taken values from remote stores, and no attachment says from which."),
            errhint("Call segment_attach(). If no other database uses those stores any more, %s.",
                    forced_detach()));
}

void attach(Oid relid, const char *key, ArrayType *servers, int64 stripe)
{
    require_sequence_owner(relid, "segment_attach()");
    lock_key_tables(relid);
    add_truncate_trigger(relid);
    log_sequence_of_unlogged_table(relid);
    const OpenSequence sequence = OpenSequence::open_to_alter(relid);
    check_attachable(sequence);
    Attachment attachment;
    for (const ServerProblem &problem :
         describe_attachment(sequence.relation->rd_rel->relowner, key, servers, stripe, attachment))
        problem.report(ERROR);
    check_server_privileges(attachment);
    require_free_to_leave(sequence, attachment.key);

    skip_before_leaving(sequence);
    const int64 floor = highest_in_use(sequence);
    if (floor >= sequence.rules.max)
        sequence.report_too_few(1, 0);
    set_up_stores(relid, attachment, floor);
    sequence.close();

    save_attachment(relid, attachment);
    park(relid);
    start_above(relid, floor);
}

void detach(Oid relid, bool is_forced)
{
    require_sequence_owner(relid, "segment_detach()");
    remove_truncate_trigger(relid);
    const OpenSequence sequence = OpenSequence::open_to_alter(relid);
    if (!is_attached(relid) && !sequence.is_parked())
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("sequence \"%s\" is not attached", sequence.name()));
    if (!is_forced && is_attached(relid))
        require_free_to_leave(sequence);
    else if (!is_forced)
        require_unused(sequence);
    sequence.close();

    delete_attachment(relid);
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
    const Oid relid = sequence_argument(fcinfo);
    // The catalogs of releases before 1.2 have no second argument.
    detach(relid, PG_NARGS() > 1 && DatumGetBool(required_argument(fcinfo, 1, "force")));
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
