#include "tools/online/transfer.h"

#include "pg/clock.h"
#include "pg/function.h"
#include "pg/transaction_table.h"
#include "tools/online/wide_row.h"

namespace snowflake
{
namespace
{

// Short, because DDL on the source waits for a batch, and the application then waits for the DDL.
constexpr Millis batch_time{200};
constexpr BlockNumber batch_blocks = 16384;

// One version of a row of the source. Its place alone would not do, since vacuum gives that to
// another row. Freezing leaves the raw xmin as it is.
struct Version {
    TransactionId xmin;
    ItemPointerData place;
    uint16 padding;

    static Version of(const HeapTupleData *row)
    {
        return {HeapTupleHeaderGetRawXmin(row->t_data), row->t_self, 0};
    }

    static Version of(TupleTableSlot *slot)
    {
        return of(ExecFetchSlotHeapTuple(slot, false, nullptr));
    }

    bool exists() const { return TransactionIdIsValid(xmin); }
};

// A row of the log. An insert ends no version, and a delete begins none.
struct Change {
    Version ended;
    Version begun;
};

// A row of the map has the entries for a whole block of the source, under offset 0, or one entry.
struct Entry {
    TransactionId xmin;
    OffsetNumber offset;
    ItemPointerData in_copy;
};

Datum map_key(BlockNumber block, OffsetNumber offset)
{
    return Int64GetDatum(static_cast<int64>(block) << 16 | offset);
}

template <typename Item>
Datum to_bytes(const Item *items, size_t count)
{
    return PointerGetDatum(cstring_to_text_with_len(reinterpret_cast<const char *>(items),
                                                    static_cast<int>(count * sizeof(Item))));
}

// Plain storage keeps the bytes in the page, and aligned.
template <typename Item>
std::pair<const Item *, size_t> items_of(HeapTuple row, Relation relation)
{
    bool is_null = false;
    const auto *bytes =
        DatumGetPointer(heap_getattr(row, relation->rd_att->natts, relation->rd_att, &is_null));
    return {reinterpret_cast<const Item *>(VARDATA(bytes)),
            VARSIZE_ANY_EXHDR(bytes) / sizeof(Item)};
}

void insert_values(Relation relation, std::array<Datum, 2> values)
{
    std::array<bool, 2> nulls{};
    CatalogTupleInsert(relation, heap_form_tuple(relation->rd_att, values.data(), nulls.data()));
}

TableScanDesc scan_blocks(Relation relation, BlockNumber first, BlockNumber end)
{
    Assert(first < end);
    TableScanDesc scan =
        table_beginscan_strat(relation, GetActiveSnapshot(), 0, nullptr, true, false);
    heap_setscanlimits(scan, first, end - first);
    return scan;
}

BlockNumber end_of_batch(BlockNumber first, BlockNumber end)
{
    return end > first && end - first > batch_blocks ? first + batch_blocks : end;
}

// A copy that is open for changes to single rows. The map is read without a snapshot, so a writer's
// isolation level hides nothing in it, and takes no predicate lock there.
class OpenCopy
{
public:
    OpenCopy(const Copy &copy, Relation source, const List *checks)
        : rows_(table_open(copy.rows, RowExclusiveLock)),
          map_(table_open(copy.map, RowExclusiveLock)),
          map_index_(linitial_oid(RelationGetIndexList(map_))),
          wide_(source->rd_id, source->rd_att, rows_, 0, checks), state_(CreateExecutorState()),
          target_(makeNode(ResultRelInfo))
    {
        InitResultRelInfo(target_, rows_, 0, nullptr, 0);
        ExecOpenIndices(target_, false);
    }

    void close()
    {
        ExecCloseIndices(target_);
        FreeExecutorState(state_);
        table_close(map_, NoLock);
        table_close(rows_, NoLock);
    }

    bool has(const Version &version) { return look_up(version, false).has_value(); }

    // Where the copy has a version that has ended. Nobody will ask for it again.
    std::optional<ItemPointerData> take(const Version &version) { return look_up(version, true); }

    // Deletes the row at `old`, inserts `narrow`, or with both makes an update.
    void change(std::optional<ItemPointerData> old, TupleTableSlot *narrow)
    {
        if (narrow == nullptr) {
            if (old)
                simple_table_tuple_delete(rows_, &*old, InvalidSnapshot);
            return;
        }

        TupleTableSlot *wide = wide_.make(narrow);
        wide_.check();
        store_indexed(target_, state_, old ? &*old : nullptr, wide);
        ResetPerTupleExprContext(state_);

        const Version version = Version::of(narrow);
        const Entry entry{version.xmin, ItemPointerGetOffsetNumber(&version.place), wide->tts_tid};
        insert_values(map_, {map_key(ItemPointerGetBlockNumber(&version.place), entry.offset),
                             to_bytes(&entry, 1)});
    }

private:
    std::optional<ItemPointerData> look_up(const Version &version, bool is_last_use)
    {
        const OffsetNumber offset = ItemPointerGetOffsetNumber(&version.place);
        std::optional<ItemPointerData> found;
        for (const OffsetNumber key_offset : {offset, InvalidOffsetNumber}) {
            ScanKeyData key;
            ScanKeyInit(&key, 1, BTEqualStrategyNumber, F_INT8EQ,
                        map_key(ItemPointerGetBlockNumber(&version.place), key_offset));
            SysScanDesc scan = systable_beginscan(map_, map_index_, true, SnapshotSelf, 1, &key);
            for (HeapTuple row = nullptr; !found && (row = systable_getnext(scan)) != nullptr;) {
                const auto [entries, count] = items_of<Entry>(row, map_);
                for (size_t index = 0; index < count; ++index)
                    if (entries[index].offset == offset && entries[index].xmin == version.xmin)
                        found = entries[index].in_copy;
                if (found && is_last_use && key_offset != InvalidOffsetNumber)
                    CatalogTupleDelete(map_, &row->t_self);
            }
            systable_endscan(scan);
            if (found)
                break;
        }
        return found;
    }

    Relation rows_;
    Relation map_;
    Oid map_index_;
    WideRow wide_;
    EState *state_;
    ResultRelInfo *target_;
};

// The wide rows of one block of the source. They are inserted together, which takes less WAL.
class BlockOfRows
{
public:
    BlockOfRows(const Copy &copy, Relation rows)
        : rows_(rows), map_(table_open(copy.map, RowExclusiveLock)), bulk_(GetBulkInsertState()),
          memory_(AllocSetContextCreate(CurrentMemoryContext, "one block", ALLOCSET_DEFAULT_SIZES))
    {
    }

    BlockNumber block() const { return block_; }

    void add(const Version &version, TupleTableSlot *wide)
    {
        if (slots_[count_] == nullptr)
            slots_[count_] = MakeSingleTupleTableSlot(wide->tts_tupleDescriptor, &TTSOpsHeapTuple);
        MemoryContext caller = MemoryContextSwitchTo(memory_);
        ExecStoreHeapTuple(ExecCopySlotHeapTuple(wide), slots_[count_], true);
        MemoryContextSwitchTo(caller);
        block_ = ItemPointerGetBlockNumber(&version.place);
        entries_[count_++] = {version.xmin, ItemPointerGetOffsetNumber(&version.place), {}};
    }

    // Returns the number of rows.
    int flush()
    {
        if (count_ == 0)
            return 0;
        MemoryContext caller = MemoryContextSwitchTo(memory_);
        extend_as_needed(bulk_);
        table_multi_insert(rows_, slots_.data(), count_, GetCurrentCommandId(true), 0, bulk_);
        for (int index = 0; index < count_; ++index) {
            entries_[index].in_copy = slots_[index]->tts_tid;
            ExecClearTuple(slots_[index]);
        }
        insert_values(map_,
                      {map_key(block_, InvalidOffsetNumber), to_bytes(entries_.data(), count_)});
        MemoryContextSwitchTo(caller);
        MemoryContextReset(memory_);
        return std::exchange(count_, 0);
    }

    void close()
    {
        FreeBulkInsertState(bulk_);
        table_close(map_, NoLock);
    }

private:
    Relation rows_;
    Relation map_;
    BulkInsertState bulk_;
    MemoryContext memory_;
    BlockNumber block_ = InvalidBlockNumber;
    int count_ = 0;
    std::array<TupleTableSlot *, MaxHeapTuplesPerPage> slots_{};
    std::array<Entry, MaxHeapTuplesPerPage> entries_{};
};

// Returns the first block that it has not copied.
BlockNumber copy_range(Copy &copy, Relation source, const List *checks, BlockNumber end,
                       std::optional<int64> most_rows)
{
    const Uptime start = uptime();
    const int64 rows_before = copy.state.rows_done;
    Relation rows = table_open(copy.rows, RowExclusiveLock);
    WideRow wide(source->rd_id, source->rd_att, rows, 0, checks);
    BlockOfRows pending(copy, rows);
    TupleTableSlot *narrow = table_slot_create(source, nullptr);
    TableScanDesc scan = scan_blocks(source, copy.state.next_block, end);
    while (table_scan_getnextslot(scan, ForwardScanDirection, narrow)) {
        const BlockNumber block = ItemPointerGetBlockNumber(&narrow->tts_tid);
        if (block != pending.block() && pending.block() != InvalidBlockNumber) {
            copy.state.rows_done += pending.flush();
            if (elapsed_since(start) >= batch_time ||
                (most_rows && copy.state.rows_done - rows_before >= *most_rows)) {
                end = block;
                break;
            }
        }
        TupleTableSlot *row = wide.make(narrow);
        wide.check();
        pending.add(Version::of(narrow), row);
    }
    copy.state.rows_done += pending.flush();
    table_endscan(scan);
    ExecDropSingleTupleTableSlot(narrow);
    pending.close();
    table_close(rows, NoLock);
    return end;
}

// Whether a version is still the row's latest. Vacuum may have cut its block off.
bool fetch_version(Relation source, BlockNumber size, Version version, TupleTableSlot *slot)
{
    return ItemPointerGetBlockNumber(&version.place) < size &&
           table_tuple_fetch_row_version(source, &version.place, SnapshotSelf, slot) &&
           Version::of(slot).xmin == version.xmin;
}

// Returns the number of changes, and sets `end` to the first block that it has not replayed.
int64 replay_range(const Copy &copy, Relation source, const List *checks, Relation log,
                   BlockNumber first, BlockNumber &end)
{
    const Uptime start = uptime();
    const BlockNumber size = RelationGetNumberOfBlocks(source);
    OpenCopy open(copy, source, checks);
    TupleTableSlot *narrow = table_slot_create(source, nullptr);
    TableScanDesc scan = scan_blocks(log, first, end);
    MemoryContext caller = CurrentMemoryContext;
    MemoryContext scratch = AllocSetContextCreate(caller, "one change", ALLOCSET_DEFAULT_SIZES);
    int64 count = 0;
    while (HeapTuple row = heap_getnext(scan, ForwardScanDirection)) {
        if (count > 0 && elapsed_since(start) >= batch_time) {
            end = ItemPointerGetBlockNumber(&row->t_self);
            break;
        }
        MemoryContextSwitchTo(scratch);
        const Change change = *items_of<Change>(row, log).first;
        if (change.ended.exists())
            open.change(open.take(change.ended), nullptr);
        // In this order: a version also leaves the map when a writer's end of it commits.
        if (change.begun.exists() && !open.has(change.begun) &&
            fetch_version(source, size, change.begun, narrow))
            open.change(std::nullopt, narrow);
        simple_heap_delete(log, &row->t_self);
        MemoryContextSwitchTo(caller);
        MemoryContextReset(scratch);
        ++count;
    }
    table_endscan(scan);
    ExecDropSingleTupleTableSlot(narrow);
    open.close();
    return count;
}

// The sources for which this transaction has logged a new version.
struct Logged {
    Oid key;
};
TransactionTable<Logged> logged_sources;

void log_change(const Copy &copy, const Change &change)
{
    Relation log = table_open(copy.log, RowExclusiveLock);
    insert_values(log, {to_bytes(&change, 1)});
    table_close(log, NoLock);
    if (change.begun.exists())
        logged_sources.put({copy.source});
}

// The version that this transaction has made of a row by now, in `slot`, or false if it has deleted
// the row. Other triggers can have changed it again before ours fires.
bool fetch_latest(Relation source, ItemPointerData place, TupleTableSlot *slot)
{
    if (table_tuple_fetch_row_version(source, &place, SnapshotSelf, slot))
        return true;
    TableScanDesc scan = table_beginscan_tid(source, SnapshotSelf);
    table_tuple_get_latest_tid(scan, &place);
    table_endscan(scan);
    return table_tuple_fetch_row_version(source, &place, SnapshotSelf, slot);
}

void name_the_copy(void *source)
{
    errcontext("the wide copy of table \"%s\", which snowflake_widen_online() has made",
               RelationGetRelationName(static_cast<Relation>(source)));
}

void write_through(const Copy &copy, Relation source, const Version &ended, TupleTableSlot *latest)
{
    ErrorContextCallback context{error_context_stack, name_the_copy, source};
    error_context_stack = &context;
    OpenCopy open(copy, source, NIL);
    const auto old = ended.exists() ? open.take(ended) : std::nullopt;
    if (old || !ended.exists())
        open.change(old, latest);
    else if (!TransactionIdIsCurrentTransactionId(ended.xmin)) {
        // The copy may yet get the old version from the log, so its end has to follow it there.
        log_change(copy, {ended, {}});
        open.change(std::nullopt, latest);
    } else if (logged_sources.find(copy.source) != nullptr)
        log_change(copy, {ended, latest != nullptr ? Version::of(latest) : Version{}});
    // Otherwise the change that made the old version has the trigger fire too, and gets `latest`.
    open.close();
    error_context_stack = context.previous;
}

// What the trigger knows for the length of a statement.
struct Follower {
    Copy copy;
    bool writes_through;
    MemoryContext scratch;
};

// After DDL the source's rows may not fit the copy, so a change is logged, which cannot fail.
const Follower &follower_of(FunctionCallInfo fcinfo, Relation source)
{
    FmgrInfo &function = *fcinfo->flinfo;
    if (function.fn_extra == nullptr) {
        const std::optional<Copy> copy = find_copy_to_follow(source->rd_id);
        if (!copy)
            elog(ERROR, "table %u has no wide copy", source->rd_id);
        const bool writes_through = copy->is_written_through() &&
                                    copy->state.form == form_of(source) && is_intact(*copy, source);
        function.fn_extra = new (MemoryContextAlloc(function.fn_mcxt, sizeof(Follower)))
            Follower{*copy, writes_through,
                     AllocSetContextCreate(function.fn_mcxt, "one change", ALLOCSET_DEFAULT_SIZES)};
    }
    return *static_cast<Follower *>(function.fn_extra);
}

void follow(const Follower &follower, const TriggerData &call)
{
    Relation source = call.tg_relation;
    const bool is_insert = TRIGGER_FIRED_BY_INSERT(call.tg_event);
    const Version ended = is_insert ? Version{} : Version::of(call.tg_trigtuple);
    const HeapTupleData *begun = is_insert ? call.tg_trigtuple : call.tg_newtuple;

    TupleTableSlot *slot = table_slot_create(source, nullptr);
    TupleTableSlot *latest =
        begun != nullptr && fetch_latest(source, begun->t_self, slot) ? slot : nullptr;
    if (follower.writes_through)
        as_owner_of(source, [&] {
            write_through(follower.copy, source, ended, latest);
            return true;
        });
    else
        log_change(follower.copy, {ended, latest != nullptr ? Version::of(latest) : Version{}});
    ExecDropSingleTupleTableSlot(slot);
}

} // namespace

void copy_blocks(Copy &copy, Relation source, const List *checks, std::optional<int64> most_rows)
{
    CopyState &state = copy.state;
    // What vacuum has cut off was empty, and the trigger has seen all that has come there since.
    state.end_block = std::min(state.end_block, RelationGetNumberOfBlocks(source));
    if (state.next_block < state.end_block)
        state.next_block = as_owner_of(source, [&] {
            return copy_range(copy, source, checks, end_of_batch(state.next_block, state.end_block),
                              most_rows);
        });

    if (state.next_block >= state.end_block) {
        state.phase = Phase::indexing;
        state.rows_total = state.rows_done;
    } else if (state.rows_done >= state.rows_total)
        state.rows_total =
            std::llround(static_cast<double>(state.rows_done) / state.next_block * state.end_block);
}

int64 replay_changes(const Copy &copy, Relation source, const List *checks, BlockNumber &block)
{
    Relation log = table_open(copy.log, RowExclusiveLock);
    const BlockNumber size = RelationGetNumberOfBlocks(log);
    BlockNumber end = end_of_batch(block, size);
    const int64 count = block >= end ? 0 : as_owner_of(source, [&] {
        return replay_range(copy, source, checks, log, block, end);
    });
    block = end < size ? end : InvalidBlockNumber;
    table_close(log, NoLock);
    return count;
}

std::optional<int64> backlog_of(Oid source)
{
    const Oid relid = find_log(source);
    Relation log = OidIsValid(relid) ? try_table_open(relid, AccessShareLock) : nullptr;
    if (log == nullptr)
        return std::nullopt;
    std::optional<int64> count;
    if (RelationIsPermanent(log) || !RecoveryInProgress()) {
        TableScanDesc scan =
            table_beginscan_strat(log, GetActiveSnapshot(), 0, nullptr, true, false);
        for (count = 0; heap_getnext(scan, ForwardScanDirection) != nullptr;)
            ++*count;
        table_endscan(scan);
    }
    table_close(log, AccessShareLock);
    return count;
}

SQL_FUNCTION(backlog_of)
{
    const std::optional<int64> count = backlog_of(PG_GETARG_OID(0));
    fcinfo->isnull = !count;
    PG_RETURN_INT64(count.value_or(0));
}

SQL_FUNCTION(follow_change)
{
    const TriggerData &call = trigger_call(fcinfo);
    if (!call.tg_trigger->tgisinternal)
        ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
                errmsg("this function is only for the triggers of snowflake_widen_online()"));
    const Follower &follower = follower_of(fcinfo, call.tg_relation);
    MemoryContext caller = MemoryContextSwitchTo(follower.scratch);
    follow(follower, call);
    MemoryContextSwitchTo(caller);
    MemoryContextReset(follower.scratch);
    return PointerGetDatum(nullptr);
}

} // namespace snowflake
