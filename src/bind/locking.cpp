#include "bind/locking.h"

#include "bind/first_binding.h"
#include "bind/pglogical.h"
#include "bind/replacements.h"
#include "pg/catalog.h"
#include "sequence/keys/columns.h"
#include "sequence/page.h"

namespace snowflake
{
namespace
{

// The sequence, and every table that highest_key() reads.
List *relations_to_lock(Oid relid)
{
    List *relations = lappend_oid(NIL, relid);
    foreach_oid(table, key_tables(relid))
        relations = list_concat(relations, find_all_inheritors(table, NoLock, nullptr));
    return relations;
}

// Some transactions draw a value before they touch the table, and others after. To be in no
// deadlock with either kind, this never waits for one of its locks while it holds another.
void lock_with_key_tables(Oid relid, LOCKMODE table_mode)
{
    const auto mode_of = [&](Oid other) {
        return other == relid ? ShareRowExclusiveLock : table_mode;
    };
    for (Oid awaited = relid;;) {
        LockRelationOid(awaited, mode_of(awaited));
        const List *relations = relations_to_lock(relid);
        const auto at = [relations](int index) { return list_nth_oid(relations, index); };

        int held = 0;
        while (held < list_length(relations) &&
               ConditionalLockRelationOid(at(held), mode_of(at(held))))
            ++held;
        if (held == list_length(relations))
            return;

        UnlockRelationOid(awaited, mode_of(awaited));
        awaited = at(held);
        while (held-- > 0)
            UnlockRelationOid(at(held), mode_of(at(held)));
    }
}

// Whether this transaction created the sequence. If so, no other transaction has a plan for it.
bool is_new(Oid relid)
{
    Relation sequence = relation_open(relid, NoLock);
    const bool result = sequence->rd_createSubid != InvalidSubTransactionId;
    relation_close(sequence, NoLock);
    return result;
}

} // namespace

bool prepare_to_change_binding(Oid relid, const Binding &wanted)
{
    // This lock keeps out only other changes to the sequence.
    LockRelationOid(relid, ShareUpdateExclusiveLock);
    if (get_rel_relkind(relid) != RELKIND_SEQUENCE)
        relation_close(lock_sequence(relid), NoLock); // for its error
    const Binding old = binding_of(relid);
    if (old == wanted)
        return false;
    const bool has_users = !is_new(relid);
    UnlockRelationOid(relid, ShareUpdateExclusiveLock);

    // DROP EXTENSION must see every binding.
    if (wanted.kind != Binding::none) {
        LockDatabaseObject(ExtensionRelationId, own_extension(), 0, AccessShareLock);
        require_served_database();
        wait_for_native_plans();
    }
    announce_binding();
    tell_pglogical_of_binding(relid);

    if (wanted.kind == Binding::snowflake && has_users)
        require_no_native_plans();
    if (wanted.kind == Binding::snowflake || old.kind == Binding::snowflake)
        prepare_highest_key(relid);
    return true;
}

void lock_to_change_binding(Oid relid, const Binding &wanted)
{
    if (wanted.kind == Binding::snowflake) {
        // While other connections cannot see the extension, their new plans are not served either.
        // So lock the tables against writes: an insert that has waited for one is planned again.
        // The weaker lock keeps out only DDL, such as a new foreign key, which the checks must see.
        lock_with_key_tables(relid,
                             are_replacements_new() ? ShareRowExclusiveLock : RowExclusiveLock);
    } else if (binding_of(relid).kind == Binding::snowflake) {
        lock_with_key_tables(relid, AccessShareLock);
    } else {
        LockRelationOid(relid, ShareRowExclusiveLock);
    }
}

} // namespace snowflake
