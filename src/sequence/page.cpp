#include "sequence/page.h"

#include "pg/transaction.h"

namespace snowflake
{

// A mark is kept as a negative log count, which nextval() treats like 0. Its low bits hold the log
// count of a parked sequence.
constexpr int64 mark_scale = 8;

// A tuple that has a bookmark.
struct LongTuple {
    alignas(int64) std::array<char, MAXALIGN(SizeofHeapTupleHeader)> header;
    FormData_pg_sequence_data values;
    Bookmark bookmark;
};

void lock_as_nextval(Oid relid)
{
    ResourceOwner owner = CurrentResourceOwner;
    CurrentResourceOwner = TopTransactionResourceOwner;
    LockRelationOid(relid, RowExclusiveLock);
    CurrentResourceOwner = owner;
}

// A search of the catalog cache would leave an entry there for each OID that it did not find.
char relation_kind(Oid relid)
{
    Relation relation = RelationIdGetRelation(relid);
    if (relation == nullptr)
        return '\0';
    const char kind = relation->rd_rel->relkind;
    RelationClose(relation);
    return kind;
}

Relation lock_sequence(Oid relid)
{
    lock_as_nextval(relid);
    if (relation_kind(relid) == '\0')
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
                errmsg("sequence with OID %u does not exist", relid));
    Relation sequence = relation_open(relid, NoLock);
    if (sequence->rd_rel->relkind != RELKIND_SEQUENCE)
        ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
                errmsg("\"%s\" is not a sequence", RelationGetRelationName(sequence)),
                errhint("pg_get_serial_sequence() gives the sequence of a table's column."));
    if (RELATION_IS_OTHER_TEMP(sequence))
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("cannot use temporary sequence \"%s\" of another session",
                       RelationGetRelationName(sequence)));
    return sequence;
}

void require_sequence_owner(Oid relid, const char *command)
{
    require_writable(command);
    const char *name = get_rel_name(relid);
    if (name != nullptr && !object_ownercheck(RelationRelationId, relid, GetUserId()))
        aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_SEQUENCE, name);
}

SequenceState read_sequence(Relation sequence)
{
    SequencePage page(sequence);
    const SequenceState state = page.lock_to_read();
    page.release();
    return state;
}

std::pair<SequenceState, std::optional<Bookmark>> read_with_bookmark(Relation sequence)
{
    SequencePage page(sequence);
    const SequenceState state = page.lock_to_read();
    const std::optional<Bookmark> bookmark = page.bookmark();
    page.release();
    return {state, bookmark};
}

void write_sequence(Relation sequence, int64 last_value, int64 log_count)
{
    SequencePage page(sequence);
    page.lock_to_write();
    page.write(last_value, log_count);
    page.release();
}

SequenceState SequencePage::lock(bool exclusive)
{
    Assert(
        CheckRelationLockedByMe(sequence_, exclusive ? RowExclusiveLock : AccessShareLock, true));
    LockBuffer(buffer_, exclusive ? BUFFER_LOCK_EXCLUSIVE : BUFFER_LOCK_SHARE);
    is_locked_to_write_ = exclusive;
    if (PageGetMaxOffsetNumber(BufferGetPage(buffer_)) != FirstOffsetNumber)
        ereport(
            ERROR, errcode(ERRCODE_DATA_CORRUPTED),
            errmsg("the page of sequence \"%s\" is damaged", RelationGetRelationName(sequence_)),
            errhint("Restore a backup. Or, if the sequence is your own, stop its users, create it "
                    "again, set it above every value that it may have given, and bind or attach it "
                    "as before."));
    return state();
}

SequenceState SequencePage::write(int64 last_value, int64 log_count, bool is_called)
{
    Assert(is_locked_to_write_);
    Assert(!RecoveryInProgress());
    Assert(mark_ == 0 || log_count < mark_scale);
    xl_seq_rec header{sequence_->rd_locator};
    const bool logged = RelationNeedsWAL(sequence_);

    // Replay rebuilds the page from the tuple in the record. No transaction id is needed, because
    // callers flush the record themselves instead of leaving that to a commit.
    START_CRIT_SECTION();
    if (bookmark_)
        store_bookmark();
    HeapTupleData row = tuple();
    auto *values = reinterpret_cast<Form_pg_sequence_data>(GETSTRUCT(&row));
    values->last_value = last_value;
    values->log_cnt = mark_ != 0 ? -(mark_ * mark_scale + log_count) : log_count;
    values->is_called = is_called;
    MarkBufferDirty(buffer_);
    if (logged) {
        XLogBeginInsert();
        XLogRegisterBuffer(0, buffer_, REGBUF_WILL_INIT);
        XLogRegisterData(reinterpret_cast<char *>(&header), sizeof header);
        XLogRegisterData(reinterpret_cast<char *>(row.t_data), static_cast<int>(row.t_len));
        const XLogRecPtr end = XLogInsert(RM_SEQ_ID, XLOG_SEQ_LOG);
        PageSetLSN(BufferGetPage(buffer_), end);
    }
    END_CRIT_SECTION();

    // Ask the WAL writer to flush the record. If the reservation was made ahead of need, the flush
    // is then usually done before any caller has to wait for it.
    const SequenceState written = state();
    if (logged)
        XLogSetAsyncXactLSN(written.lsn);
    return written;
}

std::optional<Bookmark> SequencePage::bookmark() const
{
    const HeapTupleData row = tuple();
    if (row.t_len != sizeof(LongTuple))
        return std::nullopt;
    return reinterpret_cast<const LongTuple *>(row.t_data)->bookmark;
}

void SequencePage::store_bookmark()
{
    const HeapTupleData row = tuple();
    Assert(row.t_data->t_hoff == offsetof(LongTuple, values));
    LongTuple changed;
    memset(static_cast<void *>(&changed), 0, sizeof changed);
    memcpy(static_cast<void *>(&changed), row.t_data, std::min<size_t>(row.t_len, sizeof changed));
    changed.bookmark = *bookmark_;
    if (!PageIndexTupleOverwrite(BufferGetPage(buffer_), FirstOffsetNumber,
                                 reinterpret_cast<char *>(&changed), sizeof changed))
        elog(PANIC, "no room for a bookmark on a sequence's page");
}

PageWatch SequencePage::watch() const
{
    HeapTupleData row = tuple();
    return {buffer_, reinterpret_cast<Form_pg_sequence_data>(GETSTRUCT(&row))};
}

HeapTupleData SequencePage::tuple() const
{
    Page page = BufferGetPage(buffer_);
    ItemId item = PageGetItemId(page, FirstOffsetNumber);
    HeapTupleData row{};
    row.t_data = reinterpret_cast<HeapTupleHeader>(PageGetItem(page, item));
    row.t_len = ItemIdGetLength(item);
    return row;
}

SequenceState SequencePage::state() const
{
    HeapTupleData row = tuple();
    const auto *values = reinterpret_cast<Form_pg_sequence_data>(GETSTRUCT(&row));
    const int64 count = values->log_cnt;
    return {BufferGetLSNAtomic(buffer_),
            values->last_value,
            count < 0 ? -count % mark_scale : count,
            count < 0 ? -count / mark_scale : 0,
            sequence_->rd_locator.relNumber,
            values->is_called};
}

} // namespace snowflake
