#include "bind/dropping.h"

#include "bind/bind.h"
#include "bind/first_binding.h"
#include "pg/catalog.h"
#include "pg/function.h"
#include "pg/spi.h"
#include "sequence/cluster.h"
#include "snowflake/database_ceiling.h"

namespace snowflake
{
namespace
{

// The transaction in which the latest statement that may drop the extension has CASCADE.
LocalTransactionId cascading_transaction = InvalidLocalTransactionId;

bool is_ceiling(Oid relid)
{
    const char *name = get_rel_name(relid);
    return name != nullptr && strcmp(name, ceiling_sequence_name) == 0 &&
           is_own_object(RelationRelationId, relid);
}

void unbind_all()
{
    const List *bound = bound_sequences();
    if (bound == NIL)
        return;

    // A worker may have kept a copy of a sequence that no table of the cluster uses any more.
    if (cascading_transaction != local_transaction_id() &&
        (cluster_hooks == nullptr || !cluster_hooks->is_replaying()))
        ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
                errmsg("cannot drop extension pg_snowflake while sequences are bound"),
                errdetail("Sequence %s is one of them, and snowflake_keys() lists all.",
                          shown_name(linitial_oid(bound))),
                errhint("Call snowflake_unbind() for each. DROP ... CASCADE does that too, but it "
                        "also drops the defaults and views that use the extension."));

    ereport(NOTICE, errmsg_plural("drop unbinds %d sequence", "drop unbinds %d sequences",
                                  list_length(bound), list_length(bound)));
    foreach_oid(sequence, bound) {
        if (get_rel_relkind(sequence) == RELKIND_SEQUENCE)
            set_binding(sequence, {});
    }
}

} // namespace

// The extension needs its schema and PL/pgSQL, which is a language or an extension.
bool may_drop_extension(const Node *statement)
{
    if (!IsA(statement, DropStmt))
        return IsA(statement, DropOwnedStmt);
    const ObjectType type = reinterpret_cast<const DropStmt *>(statement)->removeType;
    return type == OBJECT_EXTENSION || type == OBJECT_SCHEMA || type == OBJECT_LANGUAGE;
}

void expect_drop(Node *statement)
{
    const DropBehavior behavior = IsA(statement, DropStmt)
                                      ? castNode(DropStmt, statement)->behavior
                                      : castNode(DropOwnedStmt, statement)->behavior;
    cascading_transaction =
        behavior == DROP_CASCADE ? local_transaction_id() : InvalidLocalTransactionId;
}

// The ceiling's sequence is dropped whichever command drops the extension, and at this point it
// still exists for the unbinding to use.
void relation_dropped(Oid relid)
{
    // It may be the last binding.
    if (get_rel_relkind(relid) == RELKIND_SEQUENCE && binding_of(relid).kind != Binding::none)
        announce_binding();

    if (is_ceiling(relid)) {
        unbind_all();
        remove_column_labels();
    }
}

// On a server that does not preload the library, this event trigger loads it, and so its hook.
SQL_FUNCTION(expect_drop)
{
    if (Node *statement = triggering_statement(fcinfo); may_drop_extension(statement))
        expect_drop(statement);
    PG_RETURN_VOID();
}

} // namespace snowflake
