// Tables are read without SQL, so this runs no role's code, needs no privilege and no new snapshot,
// and works within COPY and in a parallel query's leader.

#include "segment/keys_ahead.h"

#include "pg/catalog.h"
#include "pg/spi.h"
#include "sequence/cluster.h"
#include "sequence/keys/columns.h"
#include "sequence/keys/limits.h"
#include "sequence/subscriptions.h"

namespace snowflake
{
namespace
{

// How much of a table is read to find out whether the sequence is behind.
constexpr int most_index_entries = 1000;
constexpr BlockNumber most_pages = 32;

// A key that is further from a used sequence than this many steps is not its series' continuation.
constexpr uint64 near_steps = 1000;

// Values that the sequence has yet to give.
struct Series {
    int64 next;
    int64 last;
    int64 step;

    bool covers(int64 key) const
    {
        return std::min(next, last) <= key && key <= std::max(next, last);
    }
    uint64 stride() const { return step > 0 ? step : -static_cast<uint64>(step); }
    uint64 distance(int64 key) const
    {
        return step > 0 ? static_cast<uint64>(key) - next : static_cast<uint64>(next) - key;
    }
    int64 at(uint64 steps) const { return static_cast<int64>(next + steps * step); }

    // A row that has the last value that fits is a marker, and going on after it would be the end.
    void end_before(int64 limit)
    {
        if (limit != next && covers(limit))
            last = step > 0 ? limit - 1 : limit + 1;
    }

    // Servers that take turns by INCREMENT fill the gaps between each other's values.
    bool gives(int64 key) const { return covers(key) && distance(key) % stride() == 0; }
};

std::optional<Series> series_after(const CacheRequest &request, const SequenceState &state)
{
    const SequenceRules &rules = request.sequence.rules;
    if (request.periods != nullptr) {
        const int64 used = highest_used(request.sequence, state);
        const Period period = request.periods->current();
        const int64 last = std::min(period.last, rules.max);
        return used < last ? std::optional{Series{std::max(used + 1, period.first), last, 1}}
                           : std::nullopt;
    }
    if (rules.values_left(state.last_value, state.is_called) == 0)
        return std::nullopt;
    Series series{rules.after(state.last_value, state.is_called ? 1 : 0),
                  rules.increment > 0 ? rules.max : rules.min, rules.increment};

    // A coordinator's sequence has no limit that keeps it from the workers' keys.
    if (const int64 end = NodeValues(0).max; cluster_hooks != nullptr && series.covers(end) &&
                                             cluster_hooks->has_copies(request.sequence.relid()))
        series.last = end;
    return series;
}

// One key column of a table that has storage.
class Keys
{
public:
    Keys(Relation table, AttrNumber column)
        : table_(table), column_(column), type_(getBaseType(get_atttype(table->rd_id, column)))
    {
        if (type_ == NUMERICOID)
            scratch_ =
                AllocSetContextCreate(CurrentMemoryContext, "pg_snowflake", ALLOCSET_SMALL_SIZES);
    }

    // Calls visit(key, page) for the keys that the series covers, until it returns false. With an
    // index they come in order, from the series' start or from its end. Without one they come in no
    // order, and `from_start` reads only the table's last pages. It also leaves out this
    // transaction's rows, which no other server has sent.
    template <typename Visit>
    void scan(const Series &series, bool from_start, Visit visit) const
    {
        TupleTableSlot *row = table_slot_create(table_, nullptr);
        const auto offer = [&] {
            const std::optional<int64> key = key_of(row);
            return !key || !series.covers(*key) || (from_start && is_own(row)) ||
                   visit(*key, ItemPointerGetBlockNumber(&row->tts_tid));
        };

        if (Relation index = open_index()) {
            ScanKeyData bounds[2];
            bound(bounds[0], index, BTGreaterEqualStrategyNumber,
                  std::min(series.next, series.last));
            bound(bounds[1], index, BTLessEqualStrategyNumber, std::max(series.next, series.last));
            const bool is_rising = (index->rd_indoption[0] & INDOPTION_DESC) == 0;
            const ScanDirection direction = (is_rising == (series.step > 0)) == from_start
                                                ? ForwardScanDirection
                                                : BackwardScanDirection;
            IndexScanDesc scan = begin_index_scan(table_, index, SnapshotSelf, 2);
            index_rescan(scan, bounds, 2, nullptr, 0);
            for (int left = most_index_entries;
                 (!from_start || left-- > 0) && index_getnext_tid(scan, direction) != nullptr;) {
                CHECK_FOR_INTERRUPTS();
                if (index_fetch_heap(scan, row) && (!offer() || !from_start))
                    break;
            }
            index_endscan(scan);
            index_close(index, AccessShareLock);
        } else {
            const BlockNumber pages = RelationGetNumberOfBlocks(table_);
            TableScanDesc scan =
                table_beginscan_strat(table_, SnapshotSelf, 0, nullptr, true, false);
            if (from_start && pages > most_pages)
                heap_setscanlimits(scan, pages - most_pages, most_pages);
            while (table_scan_getnextslot(scan, ForwardScanDirection, row) && offer())
                CHECK_FOR_INTERRUPTS();
            table_endscan(scan);
        }
        ExecDropSingleTupleTableSlot(row);
    }

    XLogRecPtr lsn_of(BlockNumber page) const
    {
        const Buffer buffer = ReadBuffer(table_, page);
        LockBuffer(buffer, BUFFER_LOCK_SHARE);
        const XLogRecPtr lsn = BufferGetLSNAtomic(buffer);
        UnlockReleaseBuffer(buffer);
        return lsn;
    }

private:
    // A whole B-tree that begins with the column, in one of PostgreSQL's own orders; or null.
    Relation open_index() const
    {
        foreach_oid(id, RelationGetIndexList(table_)) {
            if (!ConditionalLockRelationOid(id, AccessShareLock))
                continue;
            Relation index = index_open(id, NoLock);
            if (index->rd_rel->relam == BTREE_AM_OID && index->rd_index->indisvalid &&
                index->rd_index->indkey.values[0] == column_ && index->rd_opcintype[0] == type_ &&
                index->rd_opfamily[0] < FirstNormalObjectId && !ReindexIsProcessingIndex(id) &&
                heap_attisnull(index->rd_indextuple, Anum_pg_index_indpred, nullptr))
                return index;
            index_close(index, AccessShareLock);
        }
        return nullptr;
    }

    void bound(ScanKeyData &key, Relation index, StrategyNumber strategy, int64 value) const
    {
        const Oid type = type_ == NUMERICOID ? NUMERICOID : INT8OID;
        const Oid comparison =
            get_opfamily_member(index->rd_opfamily[0], type_, type, static_cast<int16>(strategy));
        ScanKeyEntryInitialize(&key, 0, 1, strategy, type, InvalidOid, get_opcode(comparison),
                               type == INT8OID ? Int64GetDatum(value) : to_numeric(value));
    }

    static bool is_own(TupleTableSlot *row)
    {
        return TransactionIdIsCurrentTransactionId(
            HeapTupleHeaderGetXmin(ExecFetchSlotHeapTuple(row, false, nullptr)->t_data));
    }

    static Datum to_numeric(int64 value) { return NumericGetDatum(int64_to_numeric(value)); }

    std::optional<int64> key_of(TupleTableSlot *row) const
    {
        bool is_null = false;
        const Datum key = slot_getattr(row, column_, &is_null);
        if (is_null)
            return std::nullopt;
        if (type_ != NUMERICOID)
            return type_ == INT2OID   ? DatumGetInt16(key)
                   : type_ == INT4OID ? DatumGetInt32(key)
                                      : DatumGetInt64(key);

        MemoryContext caller = MemoryContextSwitchTo(scratch_);
        std::optional<int64> value;
        if (DatumGetBool(DirectFunctionCall2(numeric_ge, key, to_numeric(INT64_MIN))) &&
            DatumGetBool(DirectFunctionCall2(numeric_le, key, to_numeric(INT64_MAX))))
            value = DatumGetInt64(DirectFunctionCall1(numeric_int8, key));
        MemoryContextSwitchTo(caller);
        MemoryContextReset(scratch_);
        return value;
    }

    Relation table_;
    AttrNumber column_;
    Oid type_;
    MemoryContext scratch_ = nullptr; // for numeric keys
};

// A subscription that fills the table or one that it is a partition of, an enabled one if any is.
const Subscription *subscription_of(Oid table, const List *subscriptions)
{
    const Subscription *found = nullptr;
    if (subscriptions == NIL)
        return found;
    foreach_oid(relid, lcons_oid(table, get_partition_ancestors(table))) {
        foreach_ptr(const Subscription, subscription, subscriptions) {
            if ((found == nullptr || !found->enabled) &&
                SearchSysCacheExists2(SUBSCRIPTIONRELMAP, ObjectIdGetDatum(relid),
                                      ObjectIdGetDatum(subscription->oid)))
                found = subscription;
        }
    }
    return found;
}

// Calls visit(keys, table, subscription) for each table or partition with a key column, or for only
// those that a subscription fills. Another role's table counts only if a subscription of the
// database's owner fills it. A table that is locked against reading is passed over.
template <typename Visit>
void for_each_key_table(const OpenSequence &sequence, const List *subscriptions,
                        bool only_subscribed, Visit visit)
{
    foreach_ptr(const FedColumn, column, fed_columns(sequence.relid())) {
        CHECK_FOR_INTERRUPTS();
        const char *name = get_attname(column->table, column->number, true);
        if (name == nullptr || !gets_plain_values(*column, sequence.relid()))
            continue;
        const bool has_same_owner =
            relation_owner(column->table) == sequence.relation->rd_rel->relowner;
        foreach_oid(relid, find_all_inheritors(column->table, NoLock, nullptr)) {
            const Subscription *subscription = subscription_of(relid, subscriptions);
            if ((only_subscribed && subscription == nullptr) ||
                !(has_same_owner ||
                  (subscription != nullptr && speaks_for_database(*subscription))) ||
                !ConditionalLockRelationOid(relid, AccessShareLock))
                continue;
            if (Relation table = try_relation_open(relid, NoLock)) {
                const AttrNumber number = get_attnum(relid, name);
                if (table->rd_tableam == GetHeapamTableAmRoutine() &&
                    !RelationUsesLocalBuffers(table) && number > 0 &&
                    is_key_type(get_atttype(relid, number)))
                    visit(Keys{table, number}, relid, subscription);
                relation_close(table, NoLock);
            }
            UnlockRelationOid(relid, AccessShareLock);
        }
    }
}

[[noreturn]] void report_behind(const OpenSequence &sequence, Oid table,
                                const Subscription &subscription)
{
    ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("sequence \"%s\" is behind the keys of table %s", sequence.name(),
                   shown_name(table)),
            errdetail("Subscription \"%s\" fills that table, and its publisher may still be giving "
                      "the same values.",
                      subscription.name),
            errhint("To cut over, stop the publisher's clients, and call setval() with the "
                    "sequence's last_value there. If the publisher is gone, disable the "
                    "subscription. If both servers are to write, give them values of their own "
                    "with INCREMENT or MAXVALUE, or call segment_attach()."));
}

bool is_still(const CacheRequest &request, const SequenceState &state)
{
    LockedSlot locked(request);
    const bool is_same = locked.slot.seen == state;
    locked.release();
    return is_same;
}

// Returns false if the page has changed meanwhile. The keys may then be ones that this server drew.
bool catch_up(const CacheRequest &request, const SequenceState &state, Series series,
              bool is_first_range)
{
    const OpenSequence &sequence = request.sequence;
    List *subscriptions = NIL;
    foreach_oid(id, subscription_ids()) {
        if (Subscription *subscription = GetSubscription(id, true);
            subscription != nullptr &&
            (speaks_for_database(*subscription) ||
             has_privs_of_role(subscription->owner, sequence.relation->rd_rel->relowner)))
            subscriptions = lappend(subscriptions, subscription);
    }

    // With no sign of a cut-over, other keys are seed rows, which nextval() would leave alone.
    Series suspect = series;
    if (!has_ever_subscribed())
        suspect.last = series.next;

    Oid table_ahead = InvalidOid;
    const Subscription *running = nullptr;
    for_each_key_table(
        sequence, subscriptions, !is_first_range,
        [&](const Keys &keys, Oid table, const Subscription *subscription) {
            if (running != nullptr)
                return;
            keys.scan(suspect, true, [&](int64 key, BlockNumber page) {
                const bool is_near = series.distance(key) / series.stride() < near_steps;
                if (!series.gives(key) ||
                    (subscription == nullptr &&
                     ((state.is_called && !is_near) || keys.lsn_of(page) < state.lsn)))
                    return true;
                table_ahead = table;
                running = subscription != nullptr && subscription->enabled ? subscription : nullptr;
                return false;
            });
        });
    if (!OidIsValid(table_ahead))
        return true;
    if (!is_still(request, state))
        return false;

    std::optional<uint64> furthest;
    if (running == nullptr) {
        series.end_before(nearest_limit(sequence, series.next));
        for_each_key_table(sequence, subscriptions, false,
                           [&](const Keys &keys, Oid, const Subscription *) {
                               keys.scan(series, false, [&](int64 key, BlockNumber) {
                                   furthest = std::max(furthest.value_or(0), series.distance(key));
                                   return true;
                               });
                           });
        if (!furthest)
            return true;
    }

    const int64 last_value = series.at(furthest.value_or(0) / series.stride());
    LockedSlot locked(request);
    const bool is_unchanged = locked.slot.seen == state;
    if (is_unchanged && running == nullptr)
        locked.slot.start_over(locked.page.write(last_value));
    locked.release();

    if (is_unchanged && running != nullptr)
        report_behind(sequence, table_ahead, *running);
    if (is_unchanged)
        ereport(LOG,
                errmsg("sequence %s was behind the keys of table %s, and goes on after %lld",
                       shown_name(sequence.relid()), shown_name(table_ahead),
                       static_cast<long long>(last_value)),
                errhidestmt(true));
    return is_unchanged;
}

struct Search {
    SequenceState state;
    bool is_first_range;
};

std::optional<Search> due_search(const CacheRequest &request)
{
    LockedSlot locked(request);
    const CacheSlot &slot = locked.slot;
    const Search search{slot.seen, slot.range_size == 0};
    const bool needs_range = slot.ranges.values_left() < request.count || slot.ranges.wants_range();
    // Of the writers that drop the cache, only nextval() leaves a log count.
    const bool follows_nextval = slot.refills > 0 && slot.seen.log_count > 0;
    // Ranges double while they last under a second, which a slow search would prevent.
    const bool is_growing = slot.range_size > 0 && slot.range_size < segment_settings.max_range &&
                            elapsed_since(slot.refilled_at) < Millis{1000};
    locked.release();

    if (!needs_range || follows_nextval || is_growing)
        return std::nullopt;
    const bool is_due =
        subscription_ids() != NIL ||
        (search.is_first_range && (!search.state.is_called || has_ever_subscribed()));
    return is_due ? std::optional{search} : std::nullopt;
}

} // namespace

void catch_up_with_keys(const CacheRequest &request)
{
    const OpenSequence &sequence = request.sequence;
    if (!sequence.is_cacheable() || sequence.is_parked() || likely(!due_search(request)))
        return;

    // One connection searches, and the others then find a range.
    LockDatabaseObject(SequenceRelationId, sequence.relid(), 0, ExclusiveLock);
    for (bool is_done = false; !is_done;) {
        CHECK_FOR_INTERRUPTS();
        const std::optional<Search> search = due_search(request);
        const std::optional<Series> series =
            search ? series_after(request, search->state) : std::nullopt;
        if (!search || !series)
            break;

        MemoryContext work =
            AllocSetContextCreate(CurrentMemoryContext, "pg_snowflake", ALLOCSET_DEFAULT_SIZES);
        MemoryContext caller = MemoryContextSwitchTo(work);
        is_done = catch_up(request, search->state, *series, search->is_first_range);
        MemoryContextSwitchTo(caller);
        MemoryContextDelete(work);
    }
    UnlockDatabaseObject(SequenceRelationId, sequence.relid(), 0, ExclusiveLock);
}

} // namespace snowflake
