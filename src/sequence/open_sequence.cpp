#include "sequence/open_sequence.h"

#include "pg/spi.h"
#include "sequence/label.h"

namespace snowflake
{
namespace
{

void set_increment(Oid relid, int64 increment)
{
    OpenSequence::open_to_alter(relid).close();
    run_command(
        psprintf("ALTER SEQUENCE %s INCREMENT BY " INT64_FORMAT, stable_name(relid), increment));
}

OpenSequence with_definition(Relation relation)
{
    const Oid relid = RelationGetRelid(relation);
    HeapTuple row = SearchSysCache1(SEQRELID, ObjectIdGetDatum(relid));
    if (!HeapTupleIsValid(row))
        elog(ERROR, "cache lookup failed for sequence %u", relid);
    const auto *definition = reinterpret_cast<Form_pg_sequence>(GETSTRUCT(row));
    const OpenSequence sequence{relation,
                                {definition->seqincrement, definition->seqmin, definition->seqmax},
                                definition->seqstart,
                                definition->seqcycle};
    ReleaseSysCache(row);
    return sequence;
}

} // namespace

OpenSequence OpenSequence::open(Oid relid)
{
    return with_definition(lock_sequence(relid));
}

OpenSequence OpenSequence::open_to_read(Oid relid)
{
    return with_definition(relation_open(relid, NoLock));
}

OpenSequence OpenSequence::open_to_alter(Oid relid)
{
    LockRelationOid(relid, ShareRowExclusiveLock);
    return open(relid);
}

void OpenSequence::close() const
{
    relation_close(relation, NoLock);
}

void OpenSequence::close_and_unlock() const
{
    const Oid locked = relid();
    close();
    ResourceOwner owner = std::exchange(CurrentResourceOwner, TopTransactionResourceOwner);
    UnlockRelationOid(locked, RowExclusiveLock);
    CurrentResourceOwner = owner;
}

void OpenSequence::require_privilege(AclMode any_of) const
{
    const AclResult result = pg_class_aclcheck(relid(), GetUserId(), any_of);
    if (result != ACLCHECK_OK)
        aclcheck_error(result, OBJECT_SEQUENCE, name());
}

void OpenSequence::report_too_few(int64 wanted, int64 left) const
{
    refuse_snowflake_sequence(relid());
    const bool rises = rules.increment > 0;
    ereport(ERROR, errcode(ERRCODE_SEQUENCE_GENERATOR_LIMIT_EXCEEDED),
            left > 0 ? errmsg("sequence \"%s\" has only %lld values left, not %lld", name(),
                              static_cast<long long>(left), static_cast<long long>(wanted))
                     : errmsg("reached %s value of sequence \"%s\" (%lld)",
                              rises ? "maximum" : "minimum", name(),
                              static_cast<long long>(rises ? rules.max : rules.min)),
            errhint("Widen an integer key with snowflake_widen(), or move the limit with "
                    "ALTER SEQUENCE."));
}

std::pair<SequenceState, std::optional<Bookmark>> page_of(Oid relid)
{
    const OpenSequence sequence = OpenSequence::open(relid);
    const auto page = read_with_bookmark(sequence.relation);
    sequence.close();
    return page;
}

int64 highest_used(const OpenSequence &sequence, const SequenceState &state)
{
    if (state.last_value < 1)
        return 0;
    const bool is_unused =
        !state.is_called || (sequence.is_parked() && (state.log_count == first_unused ||
                                                      state.log_count == first_of_attachment));
    return is_unused ? state.last_value - 1 : state.last_value;
}

void park(Oid relid)
{
    set_increment(relid, parked_increment);
}

void unpark(Oid relid)
{
    const OpenSequence parked = OpenSequence::open_to_alter(relid);
    const SequenceState state = read_sequence(parked.relation);
    parked.close();
    set_increment(relid, 1);

    if (state.mark != 0) { // ALTER SEQUENCE has removed it
        const OpenSequence sequence = OpenSequence::open(relid);
        SequencePage page(sequence.relation);
        page.set_mark(state.mark);
        page.write(page.lock_to_write().last_value);
        page.release();
        sequence.close();
    }
}

SequenceState repark(const OpenSequence &sequence, SequencePage &page, const SequenceState &state)
{
    Assert(sequence.is_parked());
    if (state.is_called && state.last_value >= 1)
        return state;
    return page.write(std::min(std::max<int64>(state.last_value, 1), sequence.rules.max),
                      first_unused);
}

void repark(Oid relid)
{
    const OpenSequence sequence = OpenSequence::open(relid);
    if (sequence.is_parked()) {
        SequencePage page(sequence.relation);
        repark(sequence, page, page.lock_to_write());
        page.release();
    }
    sequence.close();
}

} // namespace snowflake
